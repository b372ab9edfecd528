//! The `matrix` dialect: matrices that a warp holds and multiplies together.
//!
//! A matrix lives in its threads' memory, and ops take it by pointer. [`MatrixType`] says how it is
//! spread over them.

use pliron::{derive::format, verify_err_noloc};

use super::{
    AddressSpace, ArrayType, BoolAttr, IndexAttr, Scalar, WARP_SIZE, declare::prelude::*, pointee,
};

/// A matrix's part in `accumulator += a * b`.
#[format]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MatrixRole {
    /// The left factor.
    A,
    /// The right factor.
    B,
    /// The sum.
    Accumulator,
}

/// A matrix that a group of threads holds together.
///
/// It is cut into 8×8 blocks, and each thread stores two elements of each, in the order of
/// [`block_index`](Self::block_index). Lane `l` has elements `2 * (l % 4)` and the next of a block's
/// row `l / 4`, or of that column for [`MatrixRole::B`]. Two 16-bit elements share a register.
#[pliron_type(
    name = "matrix.matrix",
    format = "`<` $element `, ` $rows `, ` $columns `, ` $role `, ` $scope `>`",
    generate_get = true
)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MatrixType {
    /// The type of each element.
    pub element: Scalar,
    /// The number of rows.
    pub rows: usize,
    /// The number of columns.
    pub columns: usize,
    /// Its part in a product.
    pub role: MatrixRole,
    /// The threads that hold it.
    pub scope: SyncScope,
}

impl MatrixType {
    /// The rule that this type breaks, if any.
    pub const fn flaw(&self) -> Option<&'static str> {
        let is_half = matches!(self.element, Scalar::F16 | Scalar::BF16);
        let is_sum = matches!(self.role, MatrixRole::Accumulator);
        let column_step = if matches!(self.role, MatrixRole::A) { 16 } else { 8 };
        if !matches!(self.scope, SyncScope::Warp) {
            Some("a matrix is held by a warp")
        } else if !(is_half || is_sum && matches!(self.element, Scalar::F32)) {
            Some("a matrix holds f16 or bf16, or f32 if it is an accumulator")
        } else if self.rows == 0 || !self.rows.is_multiple_of(16) {
            Some("a matrix's rows must be a positive multiple of 16")
        } else if self.columns == 0 || !self.columns.is_multiple_of(column_step) {
            Some("a matrix's columns must be a positive multiple of 8, or of 16 in the role `A`")
        } else if self.rows.saturating_mul(self.columns) > 8192 {
            Some("a warp's matrix holds at most 8,192 elements")
        } else {
            None
        }
    }

    /// The number of elements that each thread stores.
    pub const fn elements_per_thread(&self) -> usize {
        self.rows * self.columns / WARP_SIZE as usize
    }

    /// The number of 32-bit registers that they fill.
    pub const fn registers(&self) -> usize {
        self.elements_per_thread() * self.element.bytes() as usize / 4
    }

    /// The type of those registers.
    pub const fn register_type(&self) -> Scalar {
        if matches!(self.element, Scalar::F32) { Scalar::F32 } else { Scalar::I32 }
    }

    /// The place of an 8×8 block in storage: pairs of blocks, one above the other, row by row.
    pub const fn block_index(&self, block_row: usize, block_column: usize) -> usize {
        (block_row / 2 * (self.columns / 8) + block_column) * 2 + block_row % 2
    }
}

impl Verify for MatrixType {
    fn verify(&self, _: &Context) -> Result<()> {
        self.flaw().map_or(Ok(()), |flaw| verify_err_noloc!("{flaw}"))
    }
}

/// The type of the matrix that `ptr`, an operand of `op`, must point to.
pub(super) fn verify_matrix(ctx: &Context, op: &dyn Op, ptr: Value) -> Result<MatrixType> {
    let matrix = pointee::<MatrixType>(ctx, ptr);
    require(ctx, op, matrix.is_some(), "needs a pointer to a matrix")?;
    let matrix = matrix_at(ctx, ptr);
    let flaw = matrix.flaw();
    require(ctx, op, flaw.is_none(), &format!("is invalid: {}", flaw.unwrap_or_default()))?;
    Ok(matrix)
}

/// The type of the matrix at `ptr`, an operand of a verified op.
pub fn matrix_at(ctx: &Context, ptr: Value) -> MatrixType {
    pointee(ctx, ptr).expect("a verified op's operand points to a matrix")
}

/// Sets every element of a matrix. Threads do not coordinate, so it is legal in divergent code.
#[pliron_op(
    name = "matrix.fill",
    format = "$0 `, ` $1",
    interfaces = [NOpdsInterface<2>, NResultsInterface<0>],
)]
pub struct FillOp;

impl FillOp {
    /// Fills the matrix that `matrix` points to with `value`.
    pub fn new(ctx: &mut Context, matrix: Value, value: Value) -> Self {
        create(ctx, vec![], vec![matrix, value])
    }

    operands!(0 => matrix / matrix_as_use, 1 => value / value_as_use);
}

impl Verify for FillOp {
    fn verify(&self, ctx: &Context) -> Result<()> {
        let element = verify_matrix(ctx, self, self.matrix(ctx))?.element;
        let matches = Scalar::of(ctx, self.value(ctx)) == Some(element);
        require(ctx, self, matches, "needs a value of the matrix's element type")
    }
}

effects!(FillOp, side_effects: true, memory: |op, ctx| vec![MemoryEffect::Write(op.matrix(ctx))]);

/// The warp loads `factor` 8×8 matrices of 16-bit elements from shared memory.
///
/// Lane `8 * i + r` gives the address of row `r` of matrix `i`, which is 16 aligned bytes. Each lane
/// receives one register of each matrix, or of its transpose, as [`MatrixType`] lays out a block.
#[pliron_op(
    name = "matrix.ldmatrix",
    format = "$0 `, ` $1 `, factor ` attr($matrix_ldmatrix_factor, $IndexAttr) `, transpose ` attr($matrix_ldmatrix_transpose, $BoolAttr)",
    interfaces = [NOpdsInterface<2>, NResultsInterface<0>],
    attributes = (matrix_ldmatrix_factor: IndexAttr, matrix_ldmatrix_transpose: BoolAttr),
)]
pub struct LdMatrixOp;

impl LdMatrixOp {
    /// Loads the rows at `ptr` into `out_arr`, which points to an array of `factor` `i32`s.
    pub fn new(
        ctx: &mut Context,
        ptr: Value,
        out_arr: Value,
        factor: impl Into<IndexAttr>,
        transpose: impl Into<BoolAttr>,
    ) -> Self {
        let op: Self = create(ctx, vec![], vec![ptr, out_arr]);
        op.set_factor(ctx, factor);
        op.set_transpose(ctx, transpose);
        op
    }

    operands!(0 => ptr / ptr_as_use, 1 => out_arr / out_arr_as_use);
    attribute!(factor: &IndexAttr = get_attr_matrix_ldmatrix_factor);
    attribute!(transpose: &BoolAttr = get_attr_matrix_ldmatrix_transpose);

    /// Changes the number of matrices.
    pub fn set_factor(&self, ctx: &Context, factor: impl Into<IndexAttr>) {
        self.set_attr_matrix_ldmatrix_factor(ctx, factor.into());
    }

    /// Changes whether they are transposed.
    pub fn set_transpose(&self, ctx: &Context, transpose: impl Into<BoolAttr>) {
        self.set_attr_matrix_ldmatrix_transpose(ctx, transpose.into());
    }
}

impl Verify for LdMatrixOp {
    fn verify(&self, ctx: &Context) -> Result<()> {
        let factor = self.get_attr_matrix_ldmatrix_factor(ctx).map_or(0, |factor| factor.0);
        let has_transpose = self.get_attr_matrix_ldmatrix_transpose(ctx).is_some();
        verify_ldmatrix(ctx, self, factor, has_transpose)?;
        let fits = pointee(ctx, self.out_arr(ctx))
            == Some(ArrayType { element: Scalar::I32, len: factor });
        require(ctx, self, fits, "needs a pointer to an array with one i32 for each matrix")
    }
}

effects!(LdMatrixOp, side_effects: true, memory: |op, ctx| {
    vec![MemoryEffect::Read(op.ptr(ctx)), MemoryEffect::Write(op.out_arr(ctx))]
});

/// An [`LdMatrixOp`] that gives its registers as results, one for each matrix.
#[pliron_op(
    name = "matrix.ldmatrix_registers",
    format = "$0 `, transpose ` attr($matrix_ldmatrix_registers_transpose, $BoolAttr) ` : ` types(CharSpace(`,`))",
    interfaces = [NOpdsInterface<1>],
    attributes = (matrix_ldmatrix_registers_transpose: BoolAttr),
)]
pub struct LdMatrixRegistersOp;

impl LdMatrixRegistersOp {
    /// Loads `factor` matrices from the rows at `ptr`.
    pub fn new(
        ctx: &mut Context,
        ptr: Value,
        factor: usize,
        transpose: impl Into<BoolAttr>,
    ) -> Self {
        let op: Self = create(ctx, vec![Scalar::I32.get(ctx); factor], vec![ptr]);
        op.set_attr_matrix_ldmatrix_registers_transpose(ctx, transpose.into());
        op
    }

    operands!(0 => ptr);
    attribute!(transpose: &BoolAttr = get_attr_matrix_ldmatrix_registers_transpose);
}

impl Verify for LdMatrixRegistersOp {
    fn verify(&self, ctx: &Context) -> Result<()> {
        let registers = results(ctx, self.op);
        let has_transpose = self.get_attr_matrix_ldmatrix_registers_transpose(ctx).is_some();
        verify_ldmatrix(ctx, self, registers.len(), has_transpose)?;
        let words = registers.iter().all(|&value| Scalar::of(ctx, value) == Some(Scalar::I32));
        require(ctx, self, words, "gives an i32 for each matrix")
    }
}

effects!(LdMatrixRegistersOp, side_effects: false, memory: |op, ctx| {
    vec![MemoryEffect::Read(op.ptr(ctx))]
});

fn verify_ldmatrix(ctx: &Context, op: &dyn Op, factor: usize, has_transpose: bool) -> Result<()> {
    require(ctx, op, matches!(factor, 1 | 2 | 4), "needs a factor of 1, 2 or 4")?;
    require(ctx, op, has_transpose, "needs to be told whether to transpose")?;
    let shared = AddressSpace::of(ctx, op.operand(ctx, 0)) == Some(AddressSpace::Shared);
    require(ctx, op, shared, "loads from shared memory")
}

/// `accumulator += a * b`, on the tensor cores. The order of the additions is unspecified.
#[pliron_op(
    name = "matrix.multiply_accumulate",
    format = "$0 `, ` $1 `, ` $2",
    interfaces = [NOpdsInterface<3>, NResultsInterface<0>],
)]
pub struct MultiplyAccumulateOp;

impl MultiplyAccumulateOp {
    /// Each operand points to a matrix in that role.
    pub fn new(ctx: &mut Context, accumulator: Value, a: Value, b: Value) -> Self {
        create(ctx, vec![], vec![accumulator, a, b])
    }

    operands!(0 => accumulator, 1 => a, 2 => b);
}

impl Verify for MultiplyAccumulateOp {
    fn verify(&self, ctx: &Context) -> Result<()> {
        let sum = verify_matrix(ctx, self, self.accumulator(ctx))?;
        let a = verify_matrix(ctx, self, self.a(ctx))?;
        let b = verify_matrix(ctx, self, self.b(ctx))?;
        let roles = [MatrixRole::Accumulator, MatrixRole::A, MatrixRole::B];
        require(
            ctx,
            self,
            [sum.role, a.role, b.role] == roles,
            "needs an accumulator, an A and a B",
        )?;
        let multiply = (a.rows, a.columns, b.columns) == (sum.rows, b.rows, sum.columns);
        require(ctx, self, multiply, "needs shapes M×N, M×K and K×N")?;
        let elements = a.element == b.element && sum.element == Scalar::F32;
        require(ctx, self, elements, "needs factors of one element type, and an f32 accumulator")
    }
}

effects!(MultiplyAccumulateOp, side_effects: true, memory: |op, ctx| {
    let reads = op.operands(ctx).into_iter().map(MemoryEffect::Read);
    reads.chain([MemoryEffect::Write(op.accumulator(ctx))]).collect()
});

/// The element type of an [`MmaOp`]'s factors.
#[pliron_attr(name = "matrix.element", format = "$0", verifier = "succ")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ElementAttr(pub Scalar);

impl From<ElementAttr> for Scalar {
    fn from(element: ElementAttr) -> Self {
        element.0
    }
}

/// A 16×16 by 16×8 multiply-accumulate on raw registers.
///
/// The operands are the four registers of A, the two of B and the four of the accumulator, in
/// [`MatrixType`]'s order. The results are the new accumulator.
#[pliron_op(
    name = "matrix.mma",
    format = "attr($matrix_mma_element, $ElementAttr) ` (` operands(CharSpace(`,`)) `) : ` types(CharSpace(`,`))",
    interfaces = [NOpdsInterface<10>, NResultsInterface<4>],
    attributes = (matrix_mma_element: ElementAttr),
)]
pub struct MmaOp;

impl MmaOp {
    /// `a * b + sum`, where the registers of `a` and `b` hold pairs of `element`.
    pub fn new(
        ctx: &mut Context,
        element: Scalar,
        a: [Value; 4],
        b: [Value; 2],
        sum: [Value; 4],
    ) -> Self {
        let op: Self = create(ctx, vec![Scalar::F32.get(ctx); 4], [&a[..], &b, &sum].concat());
        op.set_attr_matrix_mma_element(ctx, ElementAttr(element));
        op
    }

    attribute!(element: Scalar = get_attr_matrix_mma_element);
}

impl Verify for MmaOp {
    fn verify(&self, ctx: &Context) -> Result<()> {
        let element = self.get_attr_matrix_mma_element(ctx).map(|element| element.0);
        let is_half = matches!(element, Some(Scalar::F16 | Scalar::BF16));
        require(ctx, self, is_half, "multiplies f16 or bf16")?;
        let values = [self.operands(ctx), results(ctx, self.op)].concat();
        let typed = values.iter().enumerate().all(|(i, &value)| {
            Scalar::of(ctx, value) == Some(if i < 6 { Scalar::I32 } else { Scalar::F32 })
        });
        require(ctx, self, typed, "needs six i32 registers and four f32 ones, and gives four f32")
    }
}

effects!(MmaOp, side_effects: false, memory: |_, _| vec![]);

/// Converts each element of a matrix to another float type, rounding to nearest.
#[pliron_op(
    name = "matrix.cast",
    format = "$0 `, ` $1",
    interfaces = [NOpdsInterface<2>, NResultsInterface<0>],
)]
pub struct MatrixCastOp;

impl MatrixCastOp {
    /// Converts the matrix at `source` into the one at `target`.
    pub fn new(ctx: &mut Context, target: Value, source: Value) -> Self {
        create(ctx, vec![], vec![target, source])
    }

    operands!(0 => target, 1 => source);
}

impl Verify for MatrixCastOp {
    fn verify(&self, ctx: &Context) -> Result<()> {
        let target = verify_matrix(ctx, self, self.target(ctx))?;
        let source = verify_matrix(ctx, self, self.source(ctx))?;
        let alike = MatrixType { element: target.element, ..source } == target;
        require(ctx, self, alike, "needs matrices that differ only in their element type")
    }
}

effects!(MatrixCastOp, side_effects: true, memory: |op, ctx| {
    vec![MemoryEffect::Read(op.source(ctx)), MemoryEffect::Write(op.target(ctx))]
});

#[op_interface_impl]
impl Synchronizes for LdMatrixOp {
    fn minimum_scope(&self, _: &Context) -> SyncScope {
        SyncScope::Warp
    }
}

#[op_interface_impl]
impl Synchronizes for LdMatrixRegistersOp {
    fn minimum_scope(&self, _: &Context) -> SyncScope {
        SyncScope::Warp
    }
}

#[op_interface_impl]
impl Synchronizes for MmaOp {
    fn minimum_scope(&self, _: &Context) -> SyncScope {
        SyncScope::Warp
    }
}

#[op_interface_impl]
impl Synchronizes for MultiplyAccumulateOp {
    fn minimum_scope(&self, ctx: &Context) -> SyncScope {
        matrix_at(ctx, self.accumulator(ctx)).scope
    }
}
