//! The arithmetic of the clamp modes that always find an element.

use crate::ir::{Binary::*, ClampMode, Comparison::*, Emitter, base::Value};

impl Emitter<'_> {
    /// Faults unless an axis of this `size` has an element to clamp to.
    #[doc(hidden)]
    pub fn check_has_elements(&mut self, size: Value) {
        let has_elements = self.compare_with(Ne, size, 0);
        self.check(has_elements, "an empty tensor has no element to clamp to", &[]);
    }

    /// The coordinate that a load reads for the signed `at`, along an axis that is not empty.
    #[doc(hidden)]
    pub fn clamp_coordinate(&mut self, clamp: ClampMode, at: Value, size: Value) -> Value {
        let last = self.binary_with(Sub, size, 1);
        let is_negative = self.compare_with(SLt, at, 0);
        let folded = match clamp {
            ClampMode::Repeat => {
                // `!at` is `-1 - at`, which counts back from the last element.
                let flipped = self.not(at);
                let distance = self.select(is_negative, flipped, at);
                let rest = self.binary(URem, distance, size);
                let from_the_end = self.binary(Sub, last, rest);
                self.select(is_negative, from_the_end, rest)
            }
            ClampMode::Mirror => {
                // The reflection is symmetric about 0, and repeats every `2 * last` elements.
                let negated = self.binary_with(Mul, at, u64::MAX);
                let distance = self.select(is_negative, negated, at);
                let period = self.binary_with(Mul, last, 2);
                let period = self.binary_with(UMax, period, 1);
                let phase = self.binary(URem, distance, period);
                let returning = self.binary(Sub, period, phase);
                self.binary(UMin, phase, returning)
            }
            ClampMode::Edge | ClampMode::None | ClampMode::Constant => {
                self.binary_with(SMax, at, 0)
            }
        };
        self.binary(UMin, folded, last)
    }
}
