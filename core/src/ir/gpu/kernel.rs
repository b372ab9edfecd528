//! The kernel: the one op that has a region, which holds all the others.

use pliron::{
    builtin::{
        attributes::StringAttr,
        op_interfaces::{IsolatedFromAboveInterface, OneRegionInterface},
    },
    region::Region,
};

use super::WARPGROUP_SIZE;
use crate::ir::{AddressSpace, Scalar, declare::prelude::*};

/// The most blocks that a cluster can have.
pub const MAX_CLUSTER_BLOCKS: u32 = 8;

/// The number of threads in a block, or of blocks in a cluster, along x, y and z.
#[pliron_attr(name = "gpu.block_shape", format = "$0 `, ` $1 `, ` $2", verifier = "succ")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BlockShapeAttr(u32, u32, u32);

impl From<BlockShapeAttr> for [u32; 3] {
    fn from(BlockShapeAttr(x, y, z): BlockShapeAttr) -> Self {
        [x, y, z]
    }
}

/// A kernel, for one block shape. Its entry block's arguments are its parameters.
#[pliron_op(
    name = "gpu.kernel",
    format = "attr($gpu_kernel_name, $StringAttr) ` [` \
              attr($gpu_kernel_block_shape, $BlockShapeAttr) `] ` \
              opt_attr($gpu_kernel_cluster_shape, $BlockShapeAttr, delimiters(`cluster[`, `]`)) \
              region($0)",
    interfaces = [
        NOpdsInterface<0>,
        NResultsInterface<0>,
        OneRegionInterface,
        IsolatedFromAboveInterface
    ],
    attributes = (
        gpu_kernel_name: StringAttr,
        gpu_kernel_block_shape: BlockShapeAttr,
        gpu_kernel_cluster_shape: BlockShapeAttr
    ),
)]
pub struct KernelOp;

impl KernelOp {
    /// A kernel with an empty entry block. Each parameter is a scalar or a global pointer.
    pub fn new(
        ctx: &mut Context,
        name: &str,
        [x, y, z]: [u32; 3],
        parameters: Vec<TypeHandle>,
    ) -> Self {
        let op = Operation::new(ctx, Self::get_concrete_op_info(), vec![], vec![], vec![], 1);
        let kernel = Self { op };
        kernel.set_attr_gpu_kernel_name(ctx, name.into());
        kernel.set_attr_gpu_kernel_block_shape(ctx, BlockShapeAttr(x, y, z));
        BasicBlock::new(ctx, None, parameters).insert_at_front(kernel.body(ctx), ctx);
        kernel
    }

    attribute!(name: &StringAttr = get_attr_gpu_kernel_name);
    attribute!(block_shape: [u32; 3] = get_attr_gpu_kernel_block_shape);

    /// The kernel that `op` is in.
    pub fn of(ctx: &Context, op: &dyn Op) -> Option<Self> {
        let kernel: Self =
            Operation::get_op(op.get_operation().deref(ctx).get_parent_op(ctx)?, ctx)?;
        kernel.get_attr_gpu_kernel_block_shape(ctx).is_some().then_some(kernel)
    }

    /// The number of threads in a block.
    pub fn threads(&self, ctx: &Context) -> u32 {
        self.block_shape(ctx).into_iter().fold(1, u32::saturating_mul)
    }

    /// The number of blocks in a cluster along each axis, which is 1 unless it was set.
    pub fn cluster_shape(&self, ctx: &Context) -> [u32; 3] {
        self.get_attr_gpu_kernel_cluster_shape(ctx).map_or([1; 3], |shape| (*shape).into())
    }

    /// Makes it a kernel for clusters of this shape. Ops that are emitted later may rely on it.
    pub fn set_cluster_shape(&self, ctx: &Context, shape @ [x, y, z]: [u32; 3]) {
        if shape != self.cluster_shape(ctx) {
            self.set_attr_gpu_kernel_cluster_shape(ctx, BlockShapeAttr(x, y, z));
        }
    }

    /// The control-flow graph.
    pub fn body(&self, ctx: &Context) -> Ptr<Region> {
        self.get_region(ctx)
    }

    /// The block that runs first.
    pub fn entry(&self, ctx: &Context) -> Block {
        self.body(ctx).deref(ctx).get_head().expect("a verified kernel has an entry block")
    }

    /// All blocks, as a list that stays valid while the kernel is edited.
    pub fn blocks(&self, ctx: &Context) -> Vec<Block> {
        self.body(ctx).iter(ctx).collect()
    }

    /// All ops, block by block, as a list that stays valid while the kernel is edited.
    pub fn ops(&self, ctx: &Context) -> Vec<Ptr<Operation>> {
        // `flat_map` takes twice as long.
        let mut ops = Vec::new();
        self.body(ctx).iter::<BasicBlock>(ctx).for_each(|block| ops.extend(block.iter(ctx)));
        ops
    }
}

impl Verify for KernelOp {
    fn verify(&self, ctx: &Context) -> Result<()> {
        require(ctx, self, self.get_attr_gpu_kernel_name(ctx).is_some(), "needs a name")?;
        let shape = self.get_attr_gpu_kernel_block_shape(ctx).map(|shape| <[u32; 3]>::from(*shape));
        let threads = shape.and_then(|[x, y, z]| x.checked_mul(y)?.checked_mul(z));
        require(ctx, self, threads.is_some_and(|n| n > 0), "needs a block shape with threads")?;
        let blocks = self.cluster_shape(ctx).into_iter().fold(1, u32::saturating_mul);
        let fits = (1..=MAX_CLUSTER_BLOCKS).contains(&blocks);
        require(ctx, self, fits, "needs a cluster shape with 1 to 8 blocks")?;
        let entry = self.body(ctx).deref(ctx).get_head();
        let starts = entry.is_some_and(|entry| !entry.has_pred(ctx));
        require(ctx, self, starts, "needs an entry block that nothing branches to")?;
        let passable = arguments(ctx, self.entry(ctx)).into_iter().all(|parameter| {
            Scalar::of(ctx, parameter).is_some()
                || AddressSpace::of(ctx, parameter) == Some(AddressSpace::Global)
        });
        require(ctx, self, passable, "takes only scalars and pointers to global memory")
    }
}

needs_feature!(KernelOp => |kernel, ctx| {
    (kernel.cluster_shape(ctx) != [1; 3]).then_some(Feature::Clusters)
});

/// Refuses `op`, which a warpgroup runs together, in a block that ends in part of one.
pub(in crate::ir) fn verify_warpgroups(ctx: &Context, op: &dyn Op) -> Result<()> {
    let threads = KernelOp::of(ctx, op).map_or(0, |kernel| kernel.threads(ctx));
    let rule = format!(
        "needs whole warpgroups, but the block has {threads} threads; launch a multiple of 128"
    );
    require(ctx, op, threads.is_multiple_of(WARPGROUP_SIZE), &rule)
}
