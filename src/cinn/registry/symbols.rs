//! The functions, variables and addresses that generated code may import.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::{fmt, ptr};

use super::{ExternFn, Registry, extern_fn};
use crate::base::error::{Result, bail};
use crate::base::tensor::{DType, Scalar};
use crate::ir::graph::{Function, Variable};

/// A table of host functions and variables, which kernels use by name. They share one namespace.
/// The functions that the library itself calls are kept elsewhere, so any name is free. A symbol called `exp` or `tau`
/// hides the built-in one where a kernel uses the bare name, while `np.exp`, operators and other built-in ops keep theirs.
///
/// ```
/// use cinn_jit::RuntimeSymbols;
///
/// extern "C" fn halve(x: f32) -> f32 {
///     x / 2.0
/// }
///
/// let symbols = RuntimeSymbols::new();
/// symbols.register_fn("halve", halve as extern "C" fn(f32) -> f32)?;
/// symbols.register_var("gain", 1.5f32)?;
/// # Ok::<(), cinn_jit::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct RuntimeSymbols {
    symbols: Registry<Symbol>,
    version: AtomicU64,
}

/// An entry of [`RuntimeSymbols`]. It keeps a variable's storage alive.
#[derive(Clone, Debug)]
pub struct Symbol(Target);

#[derive(Clone, Debug)]
enum Target {
    Function(Function),
    Variable(Arc<Variable>),
    Address { name: Arc<str>, address: usize },
}

impl RuntimeSymbols {
    /// An empty table.
    pub fn new() -> Self {
        Self::default()
    }

    /// The process-wide table: CINN's `GlobalSymbolRegistry`.
    pub fn global() -> Arc<Self> {
        static GLOBAL: LazyLock<Arc<RuntimeSymbols>> = LazyLock::new(Arc::default);
        GLOBAL.clone()
    }

    /// Registers a function, which must be pure: kernels may call it from any thread, any number of times.
    ///
    /// Registering the same function again does nothing. Anything else under a name that is taken is an error.
    pub fn register_fn<F: ExternFn>(&self, name: &str, function: F) -> Result<()> {
        let (address, params) = (function.address(), F::PARAMS.to_vec());
        self.add(Target::Function(Function {
            name: name.into(),
            address,
            params,
            result: F::RESULT,
            invoke: F::invoke,
        }))
    }

    /// Registers a pure function of up to three arguments, whose signature is known only at run time.
    ///
    /// # Safety
    /// `address` must be an `extern "C"` function of this signature. It must be safe to call with any arguments from
    /// any thread, for as long as this table or a kernel compiled with it lives.
    pub unsafe fn register_raw_fn(
        &self,
        name: &str,
        address: *const c_void,
        params: &[DType],
        result: DType,
    ) -> Result<()> {
        let (address, invoke) = (non_null(name, address)?, extern_fn::invoker(params, result)?);
        self.add(Target::Function(Function { name: name.into(), address, params: params.to_vec(), result, invoke }))
    }

    /// Registers an address with no signature. Generated code can import it, but a kernel's text cannot call it.
    ///
    /// # Safety
    /// Whatever imports `name` must find there what it expects, for as long as this table or a kernel compiled with
    /// it lives.
    pub unsafe fn register_address(&self, name: &str, address: *const c_void) -> Result<()> {
        self.add(Target::Address { name: name.into(), address: non_null(name, address)? })
    }

    /// Registers a variable, or overwrites it in place with a value of the same dtype. Kernels that are already
    /// compiled read the new value from their next call on.
    pub fn register_var(&self, name: &str, value: impl Into<Scalar>) -> Result<()> {
        let value = value.into();
        if value.dtype().is_complex() {
            bail!(Type, "a variable cannot be complex; register its two parts");
        }
        let bits = AtomicU64::new(value.to_bits());
        self.add(Target::Variable(Arc::new(Variable { name: name.into(), dtype: value.dtype(), bits })))
    }

    /// The symbol of this name.
    pub fn lookup(&self, name: &str) -> Option<Arc<Symbol>> {
        self.symbols.find(name)
    }

    /// Every symbol, sorted by name.
    pub fn all(&self) -> Vec<Arc<Symbol>> {
        let mut symbols = self.symbols.list();
        symbols.sort_unstable_by(|a, b| a.name().cmp(b.name()));
        symbols
    }

    /// Forgets every name. Kernels that are already compiled keep what they use.
    pub fn clear(&self) {
        self.symbols.clear();
        self.version.fetch_add(1, Ordering::Release);
    }

    /// Changes whenever a text that compiled may come to mean something else. So it stays when a variable is
    /// overwritten.
    #[inline]
    pub(crate) fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    fn add(&self, target: Target) -> Result<()> {
        let new = Symbol(target);
        let mut is_new = false;
        let held = self.symbols.register_or_get(new.name(), || {
            is_new = true;
            new.clone()
        });
        if is_new {
            self.version.fetch_add(1, Ordering::Release);
        }
        match (&held.0, &new.0) {
            (Target::Variable(held), Target::Variable(new)) if held.dtype == new.dtype => {
                // Storing a fresh variable's value again could undo another thread's overwrite.
                if !Arc::ptr_eq(held, new) {
                    held.bits.store(new.read().to_bits(), Ordering::Release);
                }
            }
            _ if held.address() == new.address() && held.signature() == new.signature() => {}
            _ => bail!(Name, "cannot register `{}` as {new}: it is already {held}", new.name()),
        }
        Ok(())
    }
}

fn non_null(name: &str, address: *const c_void) -> Result<usize> {
    if address.is_null() {
        bail!(Argument, "the address of `{name}` is null");
    }
    Ok(address.expose_provenance())
}

impl Symbol {
    /// The name that it is registered under.
    pub fn name(&self) -> &str {
        match &self.0 {
            Target::Function(function) => &function.name,
            Target::Variable(variable) => &variable.name,
            Target::Address { name, .. } => name,
        }
    }

    /// The address of the code, or of a variable's storage: 64 bits that are read and written atomically.
    pub fn address(&self) -> *const c_void {
        match &self.0 {
            Target::Function(Function { address, .. }) | Target::Address { address, .. } => {
                ptr::with_exposed_provenance(*address)
            }
            Target::Variable(variable) => variable.bits.as_ptr().cast(),
        }
    }

    /// A function's parameter and result dtypes.
    pub fn signature(&self) -> Option<(&[DType], DType)> {
        self.function().map(|function| (&function.params[..], function.result))
    }

    /// A variable's present value.
    pub fn value(&self) -> Option<Scalar> {
        self.variable().map(|variable| variable.read())
    }

    pub(crate) fn function(&self) -> Option<&Function> {
        if let Target::Function(function) = &self.0 { Some(function) } else { None }
    }

    pub(crate) fn variable(&self) -> Option<&Arc<Variable>> {
        if let Target::Variable(variable) = &self.0 { Some(variable) } else { None }
    }
}

impl fmt::Display for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Target::Function(Function { params, result, address, .. }) => {
                let params: Vec<_> = params.iter().map(|dtype| dtype.name()).collect();
                write!(f, "the function ({}) -> {result} at {address:#x}", params.join(", "))
            }
            Target::Variable(variable) => write!(f, "a variable of {}", variable.dtype),
            Target::Address { address, .. } => write!(f, "the address {address:#x}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    extern "C" fn mix(a: u32, b: f64, c: i64) -> f32 {
        (f64::from(a) * b + c as f64) as f32
    }

    #[test]
    fn typed_and_raw_functions_are_callable() -> Result<()> {
        let symbols = RuntimeSymbols::new();
        symbols.register_fn("typed", mix as extern "C" fn(_, _, _) -> _)?;
        let params = [DType::U32, DType::F64, DType::I64];
        // SAFETY: this is the signature of `mix`.
        unsafe { symbols.register_raw_fn("raw", mix as *const c_void, &params, DType::F32) }?;
        for symbol in symbols.all() {
            let function = symbol.function().unwrap();
            // SAFETY: the arguments are those of `mix`.
            let bits = unsafe { (function.invoke)(function.address, &[1 << 31, 0.5f64.to_bits(), -1024i64 as u64]) };
            assert_eq!(Scalar::from_bits(function.result, bits), (((1 << 30) - 1024) as f32).into());
        }
        Ok(())
    }

    #[test]
    fn the_version_follows_names_but_not_values() -> Result<()> {
        let symbols = RuntimeSymbols::new();
        let empty = symbols.version();
        symbols.register_var("v", 1i32)?;
        let registered = symbols.version();
        symbols.register_var("v", 2i32)?;
        assert_eq!(symbols.version(), registered);
        symbols.clear();
        assert!(empty < registered && registered < symbols.version());
        Ok(())
    }
}
