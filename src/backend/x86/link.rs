//! Puts a wide strip into the module, behind a packed entry.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::OnceLock;

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::{AbiParam, Function, InstBuilder, MemFlagsData, Signature, types};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::{Context, FinalizedMachReloc};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::JITModule;
use cranelift_module::{FuncId, Module, ModuleReloc};
use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter, OpKind};

use super::Emitted;
use crate::backend::module::{Listing, entry_signature, internal, refused};
use crate::backend::{ROWS, RUN};
use crate::base::error::Result;

/// What a strip's constants need, and so where it starts after its entry.
const ALIGNMENT: usize = 64;

/// The packed entry, which calls whatever follows it. That is the same for every strip, so Cranelift compiles it once.
struct PackedEntry {
    bytes: Vec<u8>,
    clif: Box<Function>,
}

fn compile_entry(jit: &mut JITModule) -> Result<PackedEntry> {
    let mut context = Context::new();
    context.func.signature = entry_signature(jit);
    // On Windows, the entry so saves the registers that only its own convention keeps.
    let mut signature = Signature::new(CallConv::SystemV);
    signature.params.extend([AbiParam::new(types::I64); 3]);
    let strip = jit.declare_anonymous_function(&signature).map_err(internal)?;
    let callee = jit.declare_func_in_func(strip, &mut context.func);
    let mut blocks = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut context.func, &mut blocks);
    let block = builder.create_block();
    builder.append_block_params_for_function_params(block);
    builder.switch_to_block(block);
    let args = builder.block_params(block)[0];
    let [rows, run] = [ROWS, RUN].map(|at| builder.ins().load(types::I64, MemFlagsData::trusted(), args, at));
    builder.ins().call(callee, &[args, rows, run]);
    builder.ins().return_(&[]);
    builder.seal_all_blocks();
    builder.finalize(jit.target_config());

    let code = context.compile(jit.isa(), &mut Default::default()).map_err(|error| internal(error.inner))?;
    let &[FinalizedMachReloc { kind: Reloc::X86CallPCRel4, offset, addend, .. }] = code.buffer.relocs() else {
        return Err(internal("the entry should make one direct call"));
    };
    let mut bytes = code.code_buffer().to_vec();
    bytes.resize(bytes.len().next_multiple_of(ALIGNMENT), 0xcc);
    let distance = bytes.len() as i32 - offset as i32 + addend as i32;
    bytes[offset as usize..][..4].copy_from_slice(&distance.to_le_bytes());
    Ok(PackedEntry { bytes, clif: Box::new(context.func) })
}

pub(in crate::backend) fn define(
    jit: &mut JITModule,
    id: FuncId,
    code: &Emitted,
    listing: Option<&mut Listing>,
) -> Result<()> {
    static ENTRY: OnceLock<Result<PackedEntry>> = OnceLock::new();
    let entry = ENTRY.get_or_init(|| compile_entry(jit)).as_ref().map_err(Clone::clone)?;
    let front = if code.is_routine { &[] } else { &entry.bytes[..] };
    let relocation = |&(offset, callee): &(usize, FuncId)| ModuleReloc {
        offset: (front.len() + offset) as u32,
        kind: Reloc::Abs8,
        name: callee.into(),
        addend: 0,
    };
    let relocations: Vec<ModuleReloc> = code.relocations.iter().map(relocation).collect();
    let bytes = [front, &code.bytes].concat();
    jit.define_function_bytes(id, ALIGNMENT as u64, &bytes, &relocations).map_err(refused)?;
    if let Some(listing) = listing {
        listing.add(id, &entry.clif, &disassemble(jit, code));
    }
    Ok(())
}

fn disassemble(jit: &JITModule, code: &Emitted) -> String {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_space_after_operand_separator(true);
    let decode =
        |start: usize| Decoder::with_ip(64, &code.bytes[start..], start as u64, DecoderOptions::NONE).into_iter();
    // The first jump leads over the constants.
    let instructions = Vec::from_iter(decode(0).take(1).chain(decode(code.code_start)));
    let target = |own: &iced_x86::Instruction| (own.op0_kind() == OpKind::NearBranch64).then(|| own.near_branch64());
    let labels = Vec::from_iter(BTreeSet::from_iter(instructions.iter().filter_map(target)));
    let mut text = String::new();
    for instruction in &instructions {
        if let Ok(label) = labels.binary_search(&instruction.ip()) {
            let _ = writeln!(text, "label{label}:");
        }
        let range = instruction.ip() as usize..instruction.next_ip() as usize;
        let bytes = String::from_iter(code.bytes[range.clone()].iter().map(|byte| format!("{byte:02x}")));
        let _ = write!(text, "  {:#06x}  {bytes:24}", instruction.ip());
        if let Some(label) = target(instruction).and_then(|target| labels.binary_search(&target).ok()) {
            formatter.format_mnemonic(instruction, &mut text);
            let _ = write!(text, " label{label}");
        } else {
            formatter.format(instruction, &mut text);
        }
        if let Some(&(_, callee)) = code.relocations.iter().find(|relocation| range.contains(&relocation.0)) {
            let name = jit.declarations().get_function_decl(callee).name.clone();
            let _ = write!(text, "  ; the address of {}", name.unwrap_or_else(|| Listing::name(callee)));
        }
        text.push('\n');
    }
    text
}
