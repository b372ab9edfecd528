//! A tile program, as data.
//!
//! All its numbers are whole and small enough to be exact in their types, so a result does not
//! depend on the order of any additions.

use warpweft::{
    F8E4M3, bf16, f16,
    ir::{ClampMode, Encoding, Product, Scalar, StoreMode},
};

/// The magnitude that a *small* tile's elements stay below. Only those are multiplied.
pub const SMALL: i32 = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Element {
    F16,
    Bf16,
    Tf32,
    F32,
    F64,
    I8,
    I32,
    E4M3,
}

impl Element {
    pub fn scalar(self) -> Scalar {
        match self {
            Self::F16 => Scalar::F16,
            Self::Bf16 => Scalar::BF16,
            Self::Tf32 | Self::F32 => Scalar::F32,
            Self::F64 => Scalar::F64,
            Self::I8 | Self::E4M3 => Scalar::I8,
            Self::I32 => Scalar::I32,
        }
    }

    pub fn size(self) -> usize {
        self.scalar().bytes() as usize
    }

    /// What its products are added up in.
    pub fn sum(self) -> Self {
        match self {
            Self::F64 => Self::F64,
            Self::I8 | Self::I32 => Self::I32,
            _ => Self::F32,
        }
    }

    pub fn product(self) -> Option<Product> {
        let encoding = match self {
            Self::F16 => Encoding::F16,
            Self::Bf16 => Encoding::BF16,
            Self::Tf32 => Encoding::TF32,
            Self::F64 => Encoding::F64,
            Self::I8 => Encoding::S8,
            Self::E4M3 => Encoding::E4M3,
            Self::F32 | Self::I32 => return None,
        };
        Some(Product { a: encoding, b: encoding, sum: self.sum().scalar() })
    }

    pub fn bits(self, number: i32) -> u64 {
        match self {
            Self::F16 => f16::from_f32(number as f32).to_bits().into(),
            Self::Bf16 => bf16::from_f32(number as f32).to_bits().into(),
            Self::Tf32 | Self::F32 => (number as f32).to_bits().into(),
            Self::F64 => f64::from(number).to_bits(),
            Self::I8 => (number as u8).into(),
            Self::I32 => (number as u32).into(),
            Self::E4M3 => F8E4M3::from_f32(number as f32).to_bits().into(),
        }
    }

    pub fn value(self, bytes: &[u8]) -> f64 {
        let bits = bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        match self {
            Self::F16 => f16::from_bits(bits as u16).to_f64(),
            Self::Bf16 => bf16::from_bits(bits as u16).to_f64(),
            Self::Tf32 | Self::F32 => f32::from_bits(bits as u32).into(),
            Self::F64 => f64::from_bits(bits),
            Self::I8 => (bits as i8).into(),
            Self::I32 => (bits as i32).into(),
            Self::E4M3 => F8E4M3::from_bits(bits as u8).to_f32().into(),
        }
    }
}

/// How much the compiler can see of a tensor's sizes and strides.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Knowledge {
    Constants,
    Parameters,
    /// They are constants, but for the rows, whose number is in device memory.
    RowsInMemory,
}

#[derive(Debug)]
pub struct Tensor {
    pub element: Element,
    pub shape: [usize; 3],
    pub strides: [usize; 3],
    /// The elements of the buffer before the tensor's first.
    pub offset: usize,
    pub knowledge: Knowledge,
}

impl Tensor {
    /// The elements in its buffer, which ends with its last.
    pub fn len(&self) -> usize {
        self.position(self.shape.map(|size| size - 1)) + 1
    }

    pub fn position(&self, at: [usize; 3]) -> usize {
        self.offset + (0..3).map(|axis| at[axis] * self.strides[axis]).sum::<usize>()
    }
}

/// A constant, plus a multiple of each loop's counter. The first counter is the block's part.
#[derive(Clone, Debug)]
pub struct Index(pub i64, pub Vec<i64>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Type {
    pub element: Element,
    pub shape: [usize; 2],
    pub is_small: bool,
}

#[derive(Clone, Debug)]
pub struct Expression(pub Type, pub Box<Operation>);

#[derive(Clone, Debug)]
pub enum Operation {
    Fill(i32),
    Variable(usize),
    Load {
        tensor: usize,
        corner: [Index; 3],
        clamp: ClampMode,
        constant: i32,
    },
    /// A load whose rows are picked by the tensor `table`, which is one row of `i32`s.
    Gather {
        tensor: usize,
        corner: [Index; 3],
        table: usize,
    },
    Transpose(Expression),
    Slice(Expression, [Index; 2]),
    Dot([Expression; 3]),
    Map(Vec<Expression>, Formula),
    Sum(Expression),
    Maximum(Expression),
    /// The tile whose elements are all that of a 1×1 one.
    Spread(Expression),
}

/// A closure that mixes its elements and their position into a small number.
#[derive(Clone, Debug)]
pub struct Formula {
    pub captured: Index,
    /// What the row and the column are multiplied by.
    pub weights: [i32; 2],
    pub has_branch: bool,
    /// Whether it faults outside the tile, and so must not run on a layout's padding.
    pub has_check: bool,
}

#[derive(Debug)]
pub enum Statement {
    Assign(usize, Expression),
    Store {
        tensor: usize,
        corner: [Index; 3],
        mode: StoreMode,
        tile: Expression,
    },
    Loop(Index, Vec<Statement>),
    /// Runs if the index is even.
    If(Index, Vec<Statement>),
    Break,
}

/// Its body runs once for each part, in some block.
#[derive(Debug, Default)]
pub struct Program {
    pub tensors: Vec<Tensor>,
    pub variables: Vec<Type>,
    pub body: Vec<Statement>,
    pub parts: usize,
    pub threads: u32,
    /// The blocks in a cluster, on a GPU that has those. It divides `parts`.
    pub cluster: u32,
}
