//! Register layouts: which thread holds which element of a tile.
//!
//! A position along an axis is a number in a mixed radix. Each *digit* comes from the thread's rank
//! or from the element's place among the thread's *own*. These are the columns of an MMA's
//! accumulator, from the lowest digit on:
//!
//! ```text
//! [Own(2), Thread { stride: 1, count: 4 }, Own(n)]
//! column = own % 2 + 2 * (thread % 4) + 8 * (own / 2)
//! ```
//!
//! So a position is always a *base*, which depends only on the thread, plus a constant. Triton's
//! linear layouts can say more, but hold only powers of two, and good tiles have 192 rows or 112
//! columns.
//!
//! Two things follow when the digits do not match the tile exactly:
//!
//! - *Padding.* They may count further than its size. Those positions hold unspecified values,
//!   which a store, a reduction and a formula that can fault must all skip.
//! - *Replicas.* Threads that differ only in what no digit reads hold the same elements. A `Column`
//!   has its parent's rows and no other digits, so it is there wherever the parent is.

use super::arithmetic::{WARP, divisor_up_to, power_dividing, size_of_element};
use crate::ir::{Binary, Comparison, Emitter, Scalar, base::Value};

/// One digit of a position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Digit {
    /// Each thread holds all of its so many values.
    Own(usize),
    /// It is `thread / stride % count`.
    Thread { stride: usize, count: usize },
}

impl Digit {
    /// The lanes that share a row of an MMA's fragment.
    pub const QUAD: Self = Self::Thread { stride: 1, count: 4 };
    /// The quads of a warp, which take a row each.
    pub const QUADS: Self = Self::Thread { stride: 4, count: 8 };

    /// `count` warps, of which neighbours are `stride` warps apart.
    pub fn warps(stride: usize, count: usize) -> Self {
        Self::Thread { stride: stride * WARP, count }
    }

    pub fn is_warps(self) -> bool {
        matches!(self, Self::Thread { stride: WARP.., .. })
    }

    fn count(self) -> usize {
        match self {
            Self::Own(count) | Self::Thread { count, .. } => count,
        }
    }
}

/// The layout along one axis.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AxisLayout {
    /// The tile's size.
    pub size: usize,
    /// From the lowest on. They are in a normal form, so that equal layouts compare equal.
    digits: Vec<Digit>,
}

impl AxisLayout {
    pub fn new(size: usize, given: impl IntoIterator<Item = Digit>) -> Self {
        let mut digits = Vec::new();
        for digit in given.into_iter().filter(|digit| digit.count() > 1) {
            match (digits.last_mut(), digit) {
                (Some(Digit::Own(count)), Digit::Own(more)) => *count *= more,
                (
                    Some(Digit::Thread { stride, count }),
                    Digit::Thread { stride: next, count: more },
                ) if *stride >= WARP && next == *stride * *count => {
                    *count *= more;
                }
                _ => digits.push(digit),
            }
        }
        Self { size, digits }
    }

    /// An axis that each thread holds all of.
    pub fn whole(size: usize) -> Self {
        Self::new(size, [Digit::Own(size)])
    }

    /// The layout along K of so many `steps` of an MMA's operand. In each, a lane has two
    /// registers.
    pub fn operand_depth(element: Scalar, steps: usize) -> Self {
        let run = size_of::<u32>().div_ceil(size_of_element(element));
        let digits = [Digit::Own(run), Digit::QUAD, Digit::Own(2 * steps)];
        Self::new(digits.iter().map(|digit| digit.count()).product(), digits)
    }

    /// This layout, for a tile of another `size` that its digits cover.
    pub fn with_size(self, size: usize) -> Self {
        Self { size, ..self }
    }

    /// The positions that the digits count to, padding included.
    pub fn extent(&self) -> usize {
        self.digits.iter().map(|digit| digit.count()).product()
    }

    /// Each digit, with what a step of it adds to the position.
    pub fn weighted_digits(&self) -> impl Iterator<Item = (Digit, usize)> {
        self.digits.iter().scan(1, |weight, &digit| {
            let own_weight = *weight;
            *weight *= digit.count();
            Some((digit, own_weight))
        })
    }

    /// The distance from a thread's base to each of its own positions, in ascending order.
    pub fn offsets(&self) -> Vec<usize> {
        let mut offsets = vec![0];
        for (digit, weight) in self.weighted_digits() {
            if let Digit::Own(count) = digit {
                let lower = std::mem::take(&mut offsets);
                for step in 0..count {
                    offsets.extend(lower.iter().map(|offset| offset + step * weight));
                }
            }
        }
        offsets
    }

    /// How many positions each thread has.
    pub fn own(&self) -> usize {
        let counts = self.digits.iter().filter(|digit| matches!(digit, Digit::Own(_)));
        counts.map(|digit| digit.count()).product()
    }

    /// The length of the aligned runs of neighbours that a thread holds, up to `limit`. No run
    /// straddles the end of the tile.
    pub fn run(&self, limit: usize) -> usize {
        match self.digits.first() {
            Some(&Digit::Own(count)) => power_dividing(count | self.size, limit),
            _ => 1,
        }
    }

    /// Whether its lowest digits are these, though an own digit may count to a multiple.
    pub fn starts_with(&self, prefix: &[Digit]) -> bool {
        let Some((last, first)) = prefix.split_last() else { return true };
        self.digits.starts_with(first)
            && match (self.digits.get(first.len()), last) {
                (Some(Digit::Own(count)), Digit::Own(wanted)) => count.is_multiple_of(*wanted),
                (digit, _) => digit == Some(last),
            }
    }

    /// The sum of the thread's digits, each times what `weight_of` makes of its stride and weight.
    fn sum_of_digits(
        &self,
        emit: &mut Emitter,
        thread: Value,
        weight_of: impl Fn(usize, usize) -> usize,
    ) -> Value {
        let mut sum = emit.int(0);
        for (digit, weight) in self.weighted_digits() {
            if let Digit::Thread { stride, count } = digit {
                let quotient = emit.over(thread, stride);
                let value = emit.modulo(quotient, count);
                let term = emit.times(value, weight_of(stride, weight));
                sum = emit.binary(Binary::Add, term, sum);
            }
        }
        sum
    }

    /// The first position of `thread`.
    pub fn base(&self, emit: &mut Emitter, thread: Value) -> Value {
        self.sum_of_digits(emit, thread, |_, weight| weight)
    }

    /// The first position of the first lane in the warp of `thread`.
    pub fn warp_base(&self, emit: &mut Emitter, thread: Value) -> Value {
        self.sum_of_digits(emit, thread, |stride, weight| if stride < WARP { 0 } else { weight })
    }

    /// For each own position of `thread`, whether it is in the tile and not padding.
    pub fn validity(&self, emit: &mut Emitter, thread: Value) -> Vec<Value> {
        let base = self.base(emit, thread);
        let offsets = self.offsets();
        let last_base = self.extent() - 1 - offsets[offsets.len() - 1];
        let is_valid = |offset: usize| match self.size.checked_sub(offset) {
            None | Some(0) => emit.bool(false),
            Some(room) if last_base < room => emit.bool(true),
            Some(room) => emit.below(base, room),
        };
        offsets.into_iter().map(is_valid).collect()
    }

    /// The layout of `size` positions from `start` on, and the first own position that they take,
    /// if they stay in their threads.
    fn sliced(&self, start: usize, size: usize) -> Option<(Self, usize)> {
        if size == self.size {
            return Some((self.clone(), 0));
        }
        let (&Digit::Own(count), lower) = self.digits.split_last()? else { return None };
        let period = self.extent() / count;
        if !start.is_multiple_of(period) || !size.is_multiple_of(period) || start > self.size - size
        {
            return None;
        }
        let digits = lower.iter().copied().chain([Digit::Own(size / period)]);
        Some((Self::new(size, digits), start / period * (self.own() / count)))
    }
}

/// The layout of a tile's rows and of its columns. A thread's elements are listed row by row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout(pub [AxisLayout; 2]);

impl Layout {
    /// The layout of one element, which every thread has.
    pub fn single() -> Self {
        Self([AxisLayout::whole(1), AxisLayout::whole(1)])
    }

    /// The layout for coalesced accesses by so many `threads`: neighbouring lanes take runs of up
    /// to `longest_run` along the `contiguous` axis.
    ///
    /// Warps take whole lines where there are enough, so that a reduction along a line needs only
    /// shuffles.
    pub fn coalesced(
        shape: [usize; 2],
        contiguous: usize,
        longest_run: usize,
        threads: usize,
    ) -> Self {
        let length = shape[contiguous];
        let lines = shape[1 - contiguous];
        let run = power_dividing(length, longest_run);
        let runs = length / run;
        let lanes_along = runs.next_power_of_two().min(WARP);
        let lanes_across = lines.next_power_of_two().min(WARP / lanes_along);
        let warps_across = divisor_up_to(threads / WARP, lines.div_ceil(lanes_across));
        let warps_along = divisor_up_to(threads / WARP / warps_across, runs.div_ceil(lanes_along));
        let along = [
            Digit::Own(run),
            Digit::Thread { stride: 1, count: lanes_along },
            Digit::warps(1, warps_along),
            Digit::Own(runs.div_ceil(lanes_along * warps_along)),
        ];
        let across = [
            Digit::Thread { stride: lanes_along, count: lanes_across },
            Digit::warps(warps_along, warps_across),
            Digit::Own(lines.div_ceil(lanes_across * warps_across)),
        ];
        let by_rows = Self([AxisLayout::new(lines, across), AxisLayout::new(length, along)]);
        if contiguous == 1 { by_rows } else { by_rows.transposed() }
    }

    pub fn shape(&self) -> [usize; 2] {
        self.0.each_ref().map(|axis| axis.size)
    }

    pub fn extent(&self) -> [usize; 2] {
        self.0.each_ref().map(AxisLayout::extent)
    }

    /// How many elements each thread holds.
    pub fn own(&self) -> usize {
        self.0[0].own() * self.0[1].own()
    }

    pub fn is_padded(&self) -> bool {
        self.extent() != self.shape()
    }

    pub fn transposed(&self) -> Self {
        Self([self.0[1].clone(), self.0[0].clone()])
    }

    /// The layout in which a tile of `shape` broadcasts to this one, or is a reduction of it.
    pub fn projected(&self, shape: [usize; 2]) -> Self {
        Self(std::array::from_fn(|axis| {
            let is_kept = shape[axis] == self.0[axis].size;
            if is_kept { self.0[axis].clone() } else { AxisLayout::whole(1) }
        }))
    }

    /// The layout of the part of `shape` at `corner`, and the first own row and column that it
    /// takes, if it stays in its threads.
    pub fn sliced(&self, corner: [usize; 2], shape: [usize; 2]) -> Option<(Self, [usize; 2])> {
        let (rows, top) = self.0[0].sliced(corner[0], shape[0])?;
        let (columns, left) = self.0[1].sliced(corner[1], shape[1])?;
        Some((Self([rows, columns]), [top, left]))
    }

    /// Whether it is made of the 16×8 accumulators of MMAs.
    pub fn is_fragments(&self) -> bool {
        self.0[0].starts_with(&[Digit::QUADS, Digit::Own(2)])
            && self.0[1].starts_with(&[Digit::Own(2), Digit::QUAD])
    }

    /// Whether `thread` is the first of its replicas, among so many `threads`.
    pub fn is_first_replica(&self, emit: &mut Emitter, thread: Value, threads: usize) -> Value {
        let [rows, columns] = self.extent();
        if rows * columns == self.own() * threads {
            return emit.bool(true);
        }
        let [a, b] =
            self.0.each_ref().map(|axis| axis.sum_of_digits(emit, thread, |stride, _| stride));
        let first = emit.binary(Binary::Add, a, b);
        emit.compare(Comparison::Eq, first, thread)
    }
}

/// The elements of a tile that one thread holds.
#[derive(Clone)]
pub struct Registers {
    pub layout: Layout,
    /// Row by row.
    pub elements: Vec<Value>,
}

impl Registers {
    /// The elements that `element` gives for each own row and own column.
    pub fn from_fn(layout: Layout, mut element: impl FnMut(usize, usize) -> Value) -> Self {
        let columns = layout.0[1].own();
        let elements = (0..layout.own()).map(|own| element(own / columns, own % columns)).collect();
        Self { layout, elements }
    }

    /// The thread's elements in one of its own rows.
    pub fn row(&self, row: usize) -> &[Value] {
        let columns = self.layout.0[1].own();
        &self.elements[row * columns..][..columns]
    }

    pub fn transposed(&self) -> Self {
        Self::from_fn(self.layout.transposed(), |row, column| self.row(column)[row])
    }
}
