//! Puts a wide strip into the module, behind a packed entry.

use std::fmt::Write;
use std::sync::OnceLock;

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::{AbiParam, Function, InstBuilder, MemFlagsData, types};
use cranelift_codegen::{Context, FinalizedMachReloc};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::JITModule;
use cranelift_module::{FuncId, Module, ModuleReloc};
use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter};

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
    let mut signature = jit.make_signature();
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
        listing.clif += &format!("{}\n", entry.clif.display());
        listing.asm += &disassemble(code);
    }
    Ok(())
}

fn disassemble(code: &Emitted) -> String {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_space_after_operand_separator(true);
    let mut text = String::new();
    for instruction in
        Decoder::with_ip(64, &code.bytes[code.code_start..], code.code_start as u64, DecoderOptions::NONE)
    {
        let bytes: String = code.bytes[instruction.ip() as usize..][..instruction.len()]
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        let _ = write!(text, "  {:#06x}  {bytes:24}", instruction.ip());
        formatter.format(&instruction, &mut text);
        text.push('\n');
    }
    text
}
