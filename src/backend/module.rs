//! A Cranelift JIT module: compiles a batch of strips, links them to host symbols, and owns their code.

use crate::passes::loops::Survey;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, OnceLock, PoisonError};

use cranelift_codegen::Context;
use cranelift_codegen::ir::{AbiParam, Function, InstBuilder, Signature, types};
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Linkage, Module as _, ModuleError, default_libcall_names};
use hashbrown::HashMap;

use super::body::Body;
use super::procedure::{Exchange, POLLER_SYMBOL, Request, Unit, emit_poller, poller_signature};
use super::steps::Steps;
use super::{Target, Variant, Width, cranelift, schedule};
use crate::base::error::{Error, ErrorKind, Result, error};
use crate::base::system;
use crate::cinn::value::PodValue;
use crate::ir::lane::{Features, Fragment};
use crate::ir::procedure::Procedure;
use crate::passes::lower::Strip;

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

impl Listing {
    /// Adds a function, under the name by which others call it.
    pub(super) fn add(&mut self, id: FuncId, clif: &Function, asm: &str) {
        self.clif += &format!("; {}\n{}\n", Listing::name(id), clif.display());
        self.asm += &format!("{}:\n{asm}; end of {0}\n\n", Listing::name(id));
    }

    pub(super) fn name(id: FuncId) -> String {
        format!("function{}", id.as_u32())
    }
}

pub(crate) struct Module {
    /// Taken only to free it. The lock is never held, and lets threads share the entries.
    jit: Option<Mutex<JITModule>>,
    pub entries: Vec<Entry>,
}

pub(super) fn internal(cause: impl std::fmt::Debug) -> Error {
    error!(Internal, "code generation failed: {cause:?}")
}

/// Making memory executable is the one step that a sandbox may forbid.
pub(super) fn refused(cause: ModuleError) -> Error {
    let cause = match cause {
        ModuleError::Allocation { err } => err.to_string(),
        ModuleError::Backend(cause) => format!("{cause:#}"),
        _ => return internal(cause),
    };
    error!(
        Limit as MemoryError,
        "the system refused memory for machine code ({cause}); the option `backend=interp` needs none"
    )
}

/// A strip's schedule has done the hoisting, and the optimiser would undo its interleaving.
fn host(optimises: bool) -> Result<OwnedTargetIsa> {
    static HOST: [OnceLock<Result<OwnedTargetIsa>>; 2] = [const { OnceLock::new() }; 2];
    let detect = || {
        let mut flags = settings::builder();
        let verify = if cfg!(debug_assertions) { "true" } else { "false" };
        for (name, value) in [
            ("opt_level", if optimises { "speed" } else { "none" }),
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
        let mut builder = isa::lookup(system::triple()).map_err(internal)?;
        cranelift_native::infer_native_flags(&mut builder).map_err(internal)?;
        builder.finish(settings::Flags::new(flags)).map_err(internal)
    };
    HOST[usize::from(optimises)].get_or_init(detect).clone()
}

impl Module {
    /// Compiles one entry for each variant.
    pub fn new(
        target: &Target,
        strips: &[Strip],
        variants: &[Variant],
        imports: &Imports,
        listing: Option<&mut Listing>,
    ) -> Result<Self> {
        let mut builder = JITBuilder::with_isa(host(false)?, default_libcall_names());
        #[cfg(target_arch = "x86_64")]
        cranelift::sse2::provide_byte_shuffle(&mut builder);
        for (name, &address) in imports {
            builder.symbol(name, address as *const u8);
        }
        Module::link(builder, |jit| {
            let mut definer = Definer { jit, target, routines: HashMap::new(), listing };
            variants.iter().map(|variant| definer.entry(strips, variant)).collect()
        })
    }

    /// Compiles one entry for each routine. `find` gives the address of a symbol.
    pub fn of_procedure(
        target: &Target,
        (procedure, surveys, exchange): (&Procedure, &[Survey<'_>], &Exchange),
        symbol_of: &dyn Fn(Request) -> &'static str,
        find: impl Fn(&str) -> Result<usize> + Copy + Send + 'static,
        mut listing: Option<&mut Listing>,
    ) -> Result<Self> {
        let features = Features { is_scalar: true, ..target.features_at(16) };
        let unit = Unit { procedure, surveys, exchange, features, symbol_of, registers: target.general_registers() };
        let mut builder = JITBuilder::with_isa(host(true)?, default_libcall_names());
        builder.symbol_lookup_fn(Box::new(move |name| find(name).ok().map(std::ptr::with_exposed_provenance)));
        if unit.polls() {
            builder.symbol(POLLER_SYMBOL, poller(symbol_of(Request::Poll), find)?);
        }
        Module::link(builder, |jit| {
            let entry = |routine| {
                with_context(|context| {
                    context.func.signature = entry_signature(jit);
                    let id = jit.declare_anonymous_function(&context.func.signature).map_err(internal)?;
                    unit.emit_routine(jit, &mut context.func, (routine, id));
                    define(jit, id, context, listing.as_deref_mut()).map(|()| id)
                })
            };
            (0..procedure.routines.len()).map(entry).collect()
        })
    }

    /// Compiles one entry, which calls `function` with its own arguments and then `state`.
    pub fn of_closure(function: *const u8, state: *const u8) -> Result<Self> {
        const SYMBOL: &str = "cinn_enter";
        let mut builder = JITBuilder::with_isa(host(false)?, default_libcall_names());
        builder.symbol(SYMBOL, function);
        Module::link(builder, |jit| {
            let (mut context, mut wider, mut scratch) =
                (Context::new(), entry_signature(jit), FunctionBuilderContext::new());
            wider.params.push(AbiParam::new(types::I64));
            context.func.signature = entry_signature(jit);
            let id = jit.declare_anonymous_function(&context.func.signature).map_err(internal)?;
            let callee = jit.declare_function(SYMBOL, Linkage::Import, &wider).map_err(internal)?;
            let callee = jit.declare_func_in_func(callee, &mut context.func);
            let mut builder = FunctionBuilder::new(&mut context.func, &mut scratch);
            let entry = builder.create_block();
            builder.append_block_params_for_function_params(entry);
            builder.switch_to_block(entry);
            let mut args = builder.block_params(entry).to_vec();
            args.push(builder.ins().iconst(types::I64, state.expose_provenance() as i64));
            builder.ins().call(callee, &args);
            builder.ins().return_(&[]);
            builder.seal_all_blocks();
            builder.finalize(jit.target_config());
            define(jit, id, &mut context, None).map(|()| vec![id])
        })
    }

    /// `define` gives the functions that are entries.
    fn link(builder: JITBuilder, define: impl FnOnce(&mut JITModule) -> Result<Vec<FuncId>>) -> Result<Self> {
        let mut module = Module { jit: None, entries: vec![] };
        let jit =
            module.jit.insert(Mutex::new(JITModule::new(builder))).get_mut().unwrap_or_else(PoisonError::into_inner);
        let compile = || {
            let ids = define(jit)?;
            jit.finalize_definitions().map_err(refused)?;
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

/// The code through which every loop polls. It is compiled once, and is no entry, whatever its type says.
fn poller(step_symbol: &str, find: impl Fn(&str) -> Result<usize>) -> Result<*const u8> {
    static POLLER: OnceLock<Module> = OnceLock::new();
    if let Some(module) = POLLER.get() {
        return Ok(module.entries[0] as *const u8);
    }
    let mut builder = JITBuilder::with_isa(host(false)?, default_libcall_names());
    builder.symbol(step_symbol, std::ptr::with_exposed_provenance(find(step_symbol)?));
    let module = Module::link(builder, |jit| {
        with_context(|context| {
            context.func.signature = poller_signature();
            let id = jit.declare_anonymous_function(&context.func.signature).map_err(internal)?;
            emit_poller(jit, &mut context.func, step_symbol);
            define(jit, id, context, None).map(|()| vec![id])
        })
    })?;
    Ok(POLLER.get_or_init(|| module).entries[0] as *const u8)
}

/// Cranelift's tables take as long to allocate as a small function does to compile, so the process keeps one small set.
fn with_context<T>(compile: impl FnOnce(&mut Context) -> T) -> T {
    const MOST_INSTRUCTIONS: usize = 2000;
    static KEPT: Mutex<Option<Box<Context>>> = Mutex::new(None);
    let mut context = KEPT.try_lock().ok().and_then(|mut kept| kept.take()).unwrap_or_else(|| Box::new(Context::new()));
    let outcome = compile(&mut context);
    if context.func.dfg.num_insts() < MOST_INSTRUCTIONS
        && let Ok(mut kept) = KEPT.try_lock()
    {
        context.clear();
        *kept = Some(context);
    }
    outcome
}

impl Drop for Module {
    fn drop(&mut self) {
        if let Some(jit) = self.jit.take() {
            // SAFETY: entries are called only through a borrow of the kernel that owns this module.
            unsafe { jit.into_inner().unwrap_or_else(PoisonError::into_inner).free_memory() }
        }
    }
}

pub(super) fn entry_signature(jit: &JITModule) -> Signature {
    let mut signature = jit.make_signature();
    signature.params.extend([types::I64, types::I32].map(AbiParam::new));
    signature
}

struct Definer<'a> {
    jit: &'a mut JITModule,
    target: &'a Target,
    routines: HashMap<(Fragment, Width), Defined>,
    listing: Option<&'a mut Listing>,
}

/// What one function calls.
pub(super) struct Links {
    pub callees: Vec<FuncId>,
    pub routines: Vec<Defined>,
}

#[derive(Clone, Copy)]
pub(super) struct Defined {
    pub id: FuncId,
    /// The vector and mask registers that it may change, as our own emitter numbers them.
    #[cfg_attr(not(all(feature = "wide", target_arch = "x86_64")), expect(dead_code))]
    pub clobbers: u64,
}

impl Definer<'_> {
    fn entry(&mut self, strips: &[Strip], variant: &Variant) -> Result<FuncId> {
        let body = Body::new(strips, variant, self.target);
        Ok(self.define(&body, &schedule::schedule(&body, variant, self.target))?.id)
    }

    fn routine(&mut self, routine: &Fragment, width: Width) -> Result<Defined> {
        let key = (routine.clone(), width);
        if let Some(&id) = self.routines.get(&key) {
            return Ok(id);
        }
        let (body, variant) = (Body::of_routine(routine), Variant { width, ..Variant::default() });
        let id = self.define(&body, &schedule::schedule_routine(&body, &variant, self.target))?;
        self.routines.insert(key, id);
        Ok(id)
    }

    fn define(&mut self, body: &Body, steps: &Steps) -> Result<Defined> {
        let routines = body.routines.iter().map(|routine| self.routine(routine, steps.width)).collect::<Result<_>>()?;
        let (jit, mut links) = (&mut *self.jit, Links { callees: vec![], routines });
        for callee in &body.code.callees {
            let mut signature = jit.make_signature();
            signature.params.extend(callee.params.iter().map(|&ty| AbiParam::new(cranelift::scalar_type(ty))));
            signature.returns.push(AbiParam::new(cranelift::scalar_type(callee.result)));
            links.callees.push(jit.declare_function(&callee.name, Linkage::Import, &signature).map_err(internal)?);
        }
        let id = jit.declare_anonymous_function(&entry_signature(jit)).map_err(internal)?;
        #[cfg(all(feature = "wide", target_arch = "x86_64"))]
        if !steps.width.is_cranelift() {
            let code = super::x86::emit(steps, &body.code.callees, &links)?;
            return super::x86::define(jit, id, &code, self.listing.as_deref_mut())
                .map(|()| Defined { id, clobbers: code.clobbers });
        }
        with_context(|context| {
            context.func.signature = entry_signature(jit);
            cranelift::emit(jit, &mut context.func, steps, &body.code.callees, &links, self.target);
            define(jit, id, context, self.listing.as_deref_mut())
        })?;
        Ok(Defined { id, clobbers: u64::MAX })
    }
}

fn define(jit: &mut JITModule, id: FuncId, context: &mut Context, listing: Option<&mut Listing>) -> Result<()> {
    context.set_disasm(listing.is_some());
    jit.define_function(id, context).map_err(refused)?;
    if let Some(listing) = listing {
        listing.add(
            id,
            &context.func,
            context.compiled_code().and_then(|code| code.vcode.as_deref()).unwrap_or_default(),
        );
    }
    Ok(())
}
