//! A Cranelift JIT module: compiles a batch of strips, links them to host symbols, and owns their code.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

use cranelift_codegen::Context;
use cranelift_codegen::ir::{AbiParam, Signature, types};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Linkage, Module as _, default_libcall_names};
use hashbrown::HashMap;

use super::{Isa, Variant, cranelift, schedule};
use crate::error::{Error, ErrorKind, Result, error};
use crate::lower::Strip;
use crate::value::PodValue;

/// CINN's signature for a compiled function.
pub(crate) type Entry = unsafe extern "C" fn(args: *const PodValue, count: i32);

/// The addresses of the registered symbols that a kernel uses.
pub(crate) type Imports = HashMap<String, usize>;

/// The code of a module, as text.
#[derive(Default)]
pub(crate) struct Listing {
    pub clif: String,
    pub asm: String,
}

pub(crate) struct Module {
    /// Taken only to free it.
    jit: Option<JITModule>,
    pub entries: Vec<Entry>,
}

pub(super) fn internal(cause: impl std::fmt::Debug) -> Error {
    error!(Internal, "code generation failed: {cause:?}")
}

fn host() -> Result<OwnedTargetIsa> {
    static HOST: OnceLock<Result<OwnedTargetIsa>> = OnceLock::new();
    let detect = || {
        let mut flags = settings::builder();
        let verify = if cfg!(debug_assertions) { "true" } else { "false" };
        for (name, value) in [
            ("opt_level", "speed"),
            ("enable_verifier", verify),
            ("unwind_info", "false"),
            ("is_pic", "false"),
            // The host may be more than 2 GiB away from the generated code.
            ("use_colocated_libcalls", "false"),
            ("enable_probestack", "true"),
            ("probestack_strategy", "inline"),
        ] {
            flags.set(name, value).map_err(internal)?;
        }
        cranelift_native::builder().map_err(internal)?.finish(settings::Flags::new(flags)).map_err(internal)
    };
    HOST.get_or_init(detect).clone()
}

impl Module {
    /// Compiles one entry for each strip.
    pub fn new(
        isa: Isa,
        strips: &[(&Strip, &Variant)],
        imports: &Imports,
        mut listing: Option<&mut Listing>,
    ) -> Result<Self> {
        let mut builder = JITBuilder::with_isa(host()?, default_libcall_names());
        for (name, &address) in imports {
            builder.symbol(name, address as *const u8);
        }
        let mut module = Module { jit: None, entries: vec![] };
        let jit = module.jit.insert(JITModule::new(builder));
        let compile = || {
            let ids = strips.iter().map(|(strip, variant)| define(jit, isa, strip, variant, listing.as_deref_mut()));
            let ids = ids.collect::<Result<Vec<_>>>()?;
            jit.finalize_definitions().map_err(internal)?;
            // SAFETY: each function was declared with `entry_signature`, and `self` keeps its code alive.
            let entry = |id| unsafe { std::mem::transmute::<*const u8, Entry>(jit.get_finalized_function(id)) };
            Ok(ids.into_iter().map(entry).collect())
        };
        let outcome = catch_unwind(AssertUnwindSafe(compile));
        module.entries =
            outcome.unwrap_or_else(|panic| Err(Error::from_panic(ErrorKind::Internal, "code generation", &*panic)))?;
        Ok(module)
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        if let Some(jit) = self.jit.take() {
            // SAFETY: entries are called only through a borrow of the kernel that owns this module.
            unsafe { jit.free_memory() }
        }
    }
}

pub(super) fn entry_signature(jit: &JITModule) -> Signature {
    let mut signature = jit.make_signature();
    signature.params.extend([types::I64, types::I32].map(AbiParam::new));
    signature
}

fn define(
    jit: &mut JITModule,
    isa: Isa,
    strip: &Strip,
    variant: &Variant,
    listing: Option<&mut Listing>,
) -> Result<FuncId> {
    let mut callees = vec![];
    for callee in &strip.code.callees {
        let mut signature = jit.make_signature();
        signature.params.extend(callee.params.iter().map(|&ty| AbiParam::new(cranelift::lane_type(ty))));
        signature.returns.push(AbiParam::new(cranelift::lane_type(callee.result)));
        callees.push(jit.declare_function(&callee.name, Linkage::Import, &signature).map_err(internal)?);
    }
    let steps = schedule::schedule(strip, variant, isa);
    let id = jit.declare_anonymous_function(&entry_signature(jit)).map_err(internal)?;
    #[cfg(all(feature = "wide", target_arch = "x86_64", unix))]
    if isa != Isa::Cranelift {
        let code = super::x86::emit(&steps, strip, variant, isa)?;
        return super::x86::define(jit, id, &code, &callees, listing).map(|()| id);
    }
    let mut context = Context::new();
    context.func.signature = entry_signature(jit);
    cranelift::emit(jit, &mut context.func, &steps, strip, variant, &callees);
    context.set_disasm(listing.is_some());
    jit.define_function(id, &mut context).map_err(internal)?;
    if let Some(listing) = listing {
        listing.clif += &format!("{}\n", context.func.display());
        listing.asm += context.compiled_code().and_then(|code| code.vcode.as_deref()).unwrap_or_default();
    }
    Ok(id)
}
