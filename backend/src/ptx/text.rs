//! Prints a [`Listing`] as PTX.

use std::{collections::BTreeSet, fmt::Write};

use warpweft_core::ir::{AddressSpace, Axis, ShuffleMode, TableOp};

use super::{
    Approximation, Arithmetic, Instruction, Listing, Register, Rounding, Special, Step, Type,
};

/// Every instruction that we emit is in these, so one text serves all cards from sm_80 on.
const HEADER: &str = ".version 7.0\n.target sm_80\n.address_size 64\n";

/// A kernel's name as an identifier, which is also safe in a file name. The suffix keeps it apart
/// from PTX's own words and from our symbols.
pub fn entry_name(name: &str) -> String {
    let spell = |c: char| match c {
        'a'..='z' | 'A'..='Z' | '0'..='9' | '_' => c.to_string(),
        _ => format!("u{:x}_", u32::from(c)),
    };
    let mut spelled: String = name.chars().map(spell).collect();
    spelled.truncate(100);
    let prefix = if spelled.starts_with(|c: char| c.is_ascii_digit()) { "_" } else { "" };
    format!("{prefix}{spelled}_kernel")
}

pub fn print(listing: &Listing) -> String {
    let mut text = String::new();
    write_module(&mut text, listing).expect("writing to a string cannot fail");
    text
}

fn write_module(out: &mut String, listing: &Listing) -> std::fmt::Result {
    let (resources, [x, y, z]) = (&listing.resources, listing.block_shape);
    writeln!(out, "{HEADER}")?;
    if resources.shared.align > 0 {
        // Only memory that is sized at launch may pass 48 KB.
        writeln!(out, ".extern .shared .align {} .b8 shared_memory[];", resources.shared.align)?;
    }
    if !resources.tables.is_empty() {
        let bytes: Vec<_> = resources.tables.iter().map(u8::to_string).collect();
        writeln!(out, ".global .align {} .b8 tables[] = {{{}}};", TableOp::ALIGN, bytes.join(","))?;
    }
    let parameters = resources.parameters.iter().enumerate();
    let parameters: Vec<_> =
        parameters.map(|(i, size)| format!("\n\t.param .b{} p{i}", size * 8)).collect();
    writeln!(out, ".visible .entry {}({})", entry_name(&listing.name), parameters.join(","))?;
    writeln!(out, ".reqntid {x}, {y}, {z}\n{{")?;
    if resources.local.align > 0 {
        let (size, align) = (resources.local.size.max(1), resources.local.align);
        writeln!(out, "\t.local .align {align} .b8 local_memory[{size}];")?;
    }
    for bits in [1, 16, 32, 64] {
        writeln!(
            out,
            "\t.reg .{} {}<{}>;",
            Type::untyped(bits),
            prefix(bits),
            listing.registers.len().max(1)
        )?;
    }

    let mut printer = Printer { listing, in_registers: BTreeSet::new() };
    let targets: BTreeSet<usize> = (listing.steps.iter())
        .filter_map(
            |step| if let Step::Branch { target, .. } = step { Some(*target) } else { None },
        )
        .collect();
    let mut body = String::new();
    for (position, step) in listing.steps.iter().enumerate() {
        if targets.contains(&position) {
            writeln!(body, "L{position}:")?;
        }
        writeln!(body, "\t{};", printer.step(step))?;
    }
    for register in std::mem::take(&mut printer.in_registers) {
        let ty = Type::untyped(listing.registers[register as usize].bits);
        writeln!(out, "\tmov.{ty} {}, {};", printer.name(register), printer.operand(register, ty))?;
    }
    writeln!(out, "{body}}}")
}

fn prefix(bits: u32) -> &'static str {
    match bits {
        1 => "%p",
        16 => "%h",
        32 => "%r",
        _ => "%d",
    }
}

fn space_suffix(space: AddressSpace) -> &'static str {
    match space {
        AddressSpace::Generic => "",
        AddressSpace::Global => ".global",
        AddressSpace::Shared => ".shared",
        AddressSpace::Local => ".local",
    }
}

fn special_name(special: Special) -> String {
    let along = |name: &str, axis: Axis| format!("%{name}.{}", ["x", "y", "z"][axis as usize]);
    match special {
        Special::Tid(axis) => along("tid", axis),
        Special::Ctaid(axis) => along("ctaid", axis),
        Special::Nctaid(axis) => along("nctaid", axis),
        Special::Laneid => "%laneid".into(),
        Special::Base(AddressSpace::Shared) => "shared_memory".into(),
        Special::Base(AddressSpace::Local) => "local_memory".into(),
        Special::Base(AddressSpace::Global | AddressSpace::Generic) => "tables".into(),
    }
}

fn arithmetic_name(kind: Arithmetic, ty: Type) -> String {
    use Arithmetic::*;
    match kind {
        // With a rounding mode, `ptxas` never fuses a multiplication into an addition.
        Add | Sub | Mul | Div | Sqrt | Fma if ty.is_float() => format!("{kind}.rn"),
        Mul => "mul.lo".into(),
        MulHi => "mul.hi".into(),
        _ => kind.to_string(),
    }
}

struct Printer<'a> {
    listing: &'a Listing,
    /// The constants that are used where PTX takes no immediate.
    in_registers: BTreeSet<Register>,
}

impl Printer<'_> {
    fn name(&self, register: Register) -> String {
        format!("{}{register}", prefix(self.listing.registers[register as usize].bits))
    }

    fn register(&mut self, register: Register) -> String {
        if self.listing.registers[register as usize].constant.is_some() {
            self.in_registers.insert(register);
        }
        self.name(register)
    }

    /// A register, or an immediate for an instruction of type `ty`.
    fn operand(&self, register: Register, ty: Type) -> String {
        match (self.listing.registers[register as usize].constant, ty) {
            (None, _) => self.name(register),
            (Some(bits), Type::F32) => format!("0f{bits:08X}"),
            (Some(bits), Type::F64) => format!("0d{bits:016X}"),
            (Some(bits @ ..=0xffff), _) => bits.to_string(),
            (Some(bits), _) => format!("{bits:#x}"),
        }
    }

    fn list(&mut self, registers: &[Register]) -> String {
        registers.iter().map(|&register| self.register(register)).collect::<Vec<_>>().join(", ")
    }

    fn operands(&mut self, registers: &[Register], ty: Type) -> String {
        if ty == Type::Pred {
            return self.list(registers);
        }
        registers.iter().map(|&register| self.operand(register, ty)).collect::<Vec<_>>().join(", ")
    }

    fn address(&mut self, base: Register, displacement: i32) -> String {
        match displacement {
            0 => format!("[{}]", self.register(base)),
            _ => format!("[{}+{displacement}]", self.register(base)),
        }
    }

    fn step(&mut self, step: &Step) -> String {
        match step {
            Step::Run { instruction, results, operands } => {
                self.instruction(*instruction, results, operands)
            }
            Step::Branch { condition: None, target } => format!("bra L{target}"),
            Step::Branch { condition: Some((predicate, value)), target } => {
                format!(
                    "@{}{} bra L{target}",
                    if *value { "" } else { "!" },
                    self.register(*predicate)
                )
            }
            Step::Exit => "exit".into(),
        }
    }

    fn instruction(
        &mut self,
        instruction: Instruction,
        results: &[Register],
        inputs: &[Register],
    ) -> String {
        use Instruction::*;
        const ALL_LANES: &str = "0xffffffff";
        let out = self.list(results);
        match instruction {
            Mov(ty) => format!("mov.{ty} {out}, {}", self.operand(inputs[0], ty)),
            Read(special) => {
                format!("mov.u{} {out}, {}", instruction.signature().1[0], special_name(special))
            }
            Parameter(ty, position) => format!("ld.param.{ty} {out}, [p{position}]"),
            Compute(kind, ty) => {
                format!("{}.{ty} {out}, {}", arithmetic_name(kind, ty), self.operands(inputs, ty))
            }
            Approximate(function) => {
                let flush = if function == Approximation::Tanh { "" } else { ".ftz" };
                format!("{function}.approx{flush}.f32 {out}, {}", self.register(inputs[0]))
            }
            Setp(test, ty) => format!("setp.{test}.{ty} {out}, {}", self.operands(inputs, ty)),
            Selp(ty) => format!(
                "selp.{ty} {out}, {}, {}",
                self.operands(&inputs[..2], ty),
                self.register(inputs[2])
            ),
            Cvt(rounding, to, from) => {
                let rounding = if rounding == Rounding::Exact {
                    String::new()
                } else {
                    format!(".{rounding}")
                };
                // `cvt` has no untyped form, and takes a 16-bit register as a `u16`.
                let [to, from] = [to, from].map(|ty| if ty == Type::B16 { Type::U16 } else { ty });
                format!("cvt{rounding}.{to}.{from} {out}, {}", self.register(inputs[0]))
            }
            Cvta(space) => {
                format!("cvta{}.u64 {out}, {}", space_suffix(space), self.register(inputs[0]))
            }
            Load(space, ty, at) => {
                format!("ld{}.{ty} {out}, {}", space_suffix(space), self.address(inputs[0], at))
            }
            Store(space, ty, at) => {
                format!(
                    "st{}.{ty} {}, {}",
                    space_suffix(space),
                    self.address(inputs[0], at),
                    self.register(inputs[1])
                )
            }
            LoadVolatile(at) => {
                format!("ld.volatile.global.u64 {out}, {}", self.address(inputs[0], at))
            }
            AtomicCompareSwap(at) => {
                format!(
                    "atom.global.cas.b64 {out}, {}, {}",
                    self.address(inputs[0], at),
                    self.operands(&inputs[1..], Type::B64)
                )
            }
            AtomicAdd(at) => {
                format!(
                    "atom.global.add.u64 {out}, {}, {}",
                    self.address(inputs[0], at),
                    self.operand(inputs[1], Type::U64)
                )
            }
            FenceSystem => "fence.acq_rel.sys".into(),
            Barrier => "bar.sync 0".into(),
            Shuffle(mode) => {
                let (mode, last_lane) = match mode {
                    ShuffleMode::Index => ("idx", 31),
                    ShuffleMode::Up => ("up", 0),
                    ShuffleMode::Down => ("down", 31),
                    ShuffleMode::Xor => ("bfly", 31),
                };
                let (value, lane) = (self.register(inputs[0]), self.operand(inputs[1], Type::B32));
                format!("shfl.sync.{mode}.b32 {out}, {value}, {lane}, {last_lane}, {ALL_LANES}")
            }
            Ballot => {
                format!("vote.sync.ballot.b32 {out}, {}, {ALL_LANES}", self.register(inputs[0]))
            }
            CopyAsync(to, from) => {
                let (to, from) = (self.address(inputs[0], to), self.address(inputs[1], from));
                format!(
                    "cp.async.cg.shared.global {to}, {from}, 16, {}",
                    self.operand(inputs[2], Type::U32)
                )
            }
            CommitGroup => "cp.async.commit_group".into(),
            WaitGroup(pending) => format!("cp.async.wait_group {pending}"),
            LdMatrix(count, transpose, at) => {
                let (transpose, row) =
                    (if transpose { ".trans" } else { "" }, self.address(inputs[0], at));
                format!(
                    "ldmatrix.sync.aligned.m8n8.x{count}{transpose}.shared.b16 {{{out}}}, {row}"
                )
            }
            Mma(ty) => {
                let [a, b, c] = [0..4, 4..6, 6..10].map(|part| self.list(&inputs[part]));
                format!(
                    "mma.sync.aligned.m16n8k16.row.col.f32.{ty}.{ty}.f32 {{{out}}}, {{{a}}}, {{{b}}}, {{{c}}}"
                )
            }
        }
    }
}
