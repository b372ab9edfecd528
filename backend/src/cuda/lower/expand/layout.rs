//! The arithmetic of tensor layouts: from an element's coordinates to its place in a buffer.
//!
//! The steps are those of SPV_NV_tensor_addressing. A number is [located](Layout::locate) in the
//! window, moved [into the tensor](Layout::in_tensor), tested or clamped against the tensor's
//! bounds, and multiplied out by the strides.

use warpweft_core::ir::{Binary::*, Comparison::*, base::*, *};

/// The `i64`s that a layout is made of. Each list has one for each axis.
#[derive(Clone)]
pub struct Layout {
    pub clamp: ClampMode,
    pub shape: Vec<Value>,
    pub strides: Vec<Value>,
    pub offsets: Vec<Value>,
    pub window: Vec<Value>,
    /// The least length of a buffer that holds the tensor, or the greatest number if none can.
    pub needed: Value,
}

/// The `i64`s that a view is made of: a permutation, and its own shape if it reshapes.
pub struct View {
    pub axes: Vec<Value>,
    pub shape: Option<Vec<Value>>,
}

impl View {
    /// Faults unless the axes are a permutation.
    pub fn checked(emit: &mut Emitter, ty: ViewType, components: &[Value]) -> Self {
        let (axes, shape) = components.split_at(ty.rank);
        emit.check_permutation(axes);
        Self { axes: axes.to_vec(), shape: ty.reshapes.then(|| shape.to_vec()) }
    }
}

impl Layout {
    /// The layout whose window is the whole tensor. With no `strides`, it is row-major.
    pub fn new(emit: &mut Emitter, clamp: ClampMode, shape: &[Value], strides: &[Value]) -> Self {
        let zero = emit.index(0);
        let one = emit.index(1);
        let mut strides = strides.to_vec();
        if strides.is_empty() {
            strides = vec![one; shape.len()];
            for axis in (1..shape.len()).rev() {
                strides[axis - 1] = emit.binary(Mul, shape[axis], strides[axis]);
            }
        }
        // The length that is needed is one past the last element, unless that overflows or an axis
        // is empty.
        let mut needed = one;
        let mut fits = Vec::new();
        let mut has_elements = Vec::new();
        for (&size, &stride) in shape.iter().zip(&strides) {
            let last = emit.binary_with(Sub, size, 1);
            let reach = emit.binary(Mul, last, stride);
            let excess = emit.binary(UMulHigh, last, stride);
            needed = emit.binary(Add, needed, reach);
            fits.extend([emit.compare(Eq, excess, zero), emit.compare(ULt, reach, needed)]);
            has_elements.push(emit.compare(Ne, size, zero));
        }
        let fits = emit.all(&fits);
        let has_elements = emit.all(&has_elements);
        let too_many = emit.index(u64::MAX);
        let needed = emit.select(fits, needed, too_many);
        let needed = emit.select(has_elements, needed, zero);
        Self {
            clamp,
            shape: shape.to_vec(),
            strides,
            offsets: vec![zero; shape.len()],
            window: shape.to_vec(),
            needed,
        }
    }

    pub fn from_components(ty: LayoutType, components: &[Value]) -> Self {
        let [shape, strides, offsets, window] =
            [0, 1, 2, 3].map(|i| components[i * ty.rank..][..ty.rank].to_vec());
        Self { clamp: ty.clamp, shape, strides, offsets, window, needed: components[4 * ty.rank] }
    }

    pub fn into_components(self) -> Vec<Value> {
        [self.shape, self.strides, self.offsets, self.window, vec![self.needed]].concat()
    }

    /// Faults unless a buffer of `len` elements holds the tensor.
    pub fn check_fits(&self, emit: &mut Emitter, len: Value) {
        let fits = emit.compare(ULe, self.needed, len);
        emit.check(
            fits,
            "the layout needs a buffer of {} elements, but the len is {}",
            &[self.needed, len],
        );
    }

    /// The tensor's coordinates for these in the window.
    pub fn in_tensor(&self, emit: &mut Emitter, coordinates: &[Value]) -> Vec<Value> {
        self.offsets
            .iter()
            .zip(coordinates)
            .map(|(&offset, &at)| emit.binary(Add, offset, at))
            .collect()
    }

    /// Whether the tensor has these coordinates. If it is unclamped, it is a fault not to.
    pub fn contains(&self, emit: &mut Emitter, coordinates: &[Value]) -> Value {
        let mut inside = Vec::new();
        for (axis, (&at, &size)) in coordinates.iter().zip(&self.shape).enumerate() {
            let within = emit.compare(ULt, at, size);
            if self.clamp == ClampMode::None {
                let message = format!(
                    "tensor index out of bounds: the size of axis {axis} is {{}} but the index is \
                     {{signed}}"
                );
                emit.check(within, &message, &[size, at]);
            } else {
                inside.push(within);
            }
        }
        emit.all(&inside)
    }

    /// The position in the buffer of the element at these coordinates.
    pub fn position(&self, emit: &mut Emitter, coordinates: &[Value]) -> Value {
        let zero = emit.index(0);
        coordinates.iter().zip(&self.strides).fold(zero, |sum, (&at, &stride)| {
            let step = emit.binary(Mul, at, stride);
            emit.binary(Add, sum, step)
        })
    }

    /// The coordinates that a load reads, for the modes that always find an element.
    pub fn clamped(&self, emit: &mut Emitter, coordinates: &[Value]) -> Vec<Value> {
        let clamp = |(&at, &size): (&Value, &Value)| {
            emit.check_has_elements(size);
            emit.clamp_coordinate(self.clamp, at, size)
        };
        coordinates.iter().zip(&self.shape).map(clamp).collect()
    }

    /// This tensor and window, with `axes[i]` as axis `i`.
    pub fn permuted(&self, emit: &mut Emitter, axes: &[Value]) -> Self {
        let [shape, strides, offsets, window] =
            [&self.shape, &self.strides, &self.offsets, &self.window]
                .map(|all| emit.permute(all, axes));
        Self { shape, strides, offsets, window, ..*self }
    }

    /// The window's coordinates for element `number` of it, or of a view of it.
    pub fn locate(&self, emit: &mut Emitter, view: Option<&View>, number: Value) -> Vec<Value> {
        let Some(View { axes, shape: own_shape }) = view else {
            return unravel(emit, number, &self.window);
        };
        let shape = own_shape.as_ref().unwrap_or(&self.window);
        let viewed = emit.permute(shape, axes);
        let viewed = unravel(emit, number, &viewed);
        // The axes may only be known at run time, so the inverse permutation is a search.
        let unpermute = |axis: u64| {
            axes.iter().zip(&viewed).fold(viewed[0], |found, (&candidate, &at)| {
                let is_it = emit.compare_with(Eq, candidate, axis);
                emit.select(is_it, at, found)
            })
        };
        let coordinates: Vec<_> = (0..axes.len() as u64).map(unpermute).collect();
        if own_shape.is_none() {
            return coordinates;
        }
        // A view that reshapes keeps each element's row-major number.
        let zero = emit.index(0);
        let number = coordinates.iter().zip(shape).fold(zero, |outer, (&at, &size)| {
            let scaled = emit.binary(Mul, outer, size);
            emit.binary(Add, scaled, at)
        });
        unravel(emit, number, &self.window)
    }
}

/// The coordinates of element `number` of `shape`, in row-major order.
fn unravel(emit: &mut Emitter, mut number: Value, shape: &[Value]) -> Vec<Value> {
    const TOO_SMALL: &str = "the window or its view has too few elements";
    let mut coordinates = shape.to_vec();
    for axis in (1..shape.len()).rev() {
        let has_elements = emit.compare_with(Ne, shape[axis], 0);
        emit.check(has_elements, TOO_SMALL, &[]);
        coordinates[axis] = emit.binary(URem, number, shape[axis]);
        number = emit.binary(UDiv, number, shape[axis]);
    }
    let within = emit.compare(ULt, number, shape[0]);
    emit.check(within, TOO_SMALL, &[]);
    coordinates[0] = number;
    coordinates
}
