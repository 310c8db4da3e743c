//! The thread's floating-point mode, which its host may have changed.

use std::marker::PhantomData;

/// While it lives, this thread rounds to nearest, keeps subnormals and traps on nothing.
pub(crate) struct DefaultFloatMode {
    /// The host's mode, if it is another.
    saved: Option<u64>,
    stays_on_its_thread: PhantomData<*const ()>,
}

impl DefaultFloatMode {
    #[inline]
    pub fn enter() -> Self {
        let saved = Some(register::read()).filter(|mode| mode & !register::FLAGS != register::DEFAULT);
        if saved.is_some() {
            register::write(register::DEFAULT);
        }
        DefaultFloatMode { saved, stays_on_its_thread: PhantomData }
    }
}

impl Drop for DefaultFloatMode {
    #[inline]
    fn drop(&mut self) {
        self.saved.into_iter().for_each(register::write);
    }
}

#[cfg(target_arch = "x86_64")]
mod register {
    use std::arch::asm;

    pub const DEFAULT: u64 = 0x1f80;
    /// The bits that only record what has happened.
    pub const FLAGS: u64 = 0x3f;

    #[inline]
    pub fn read() -> u64 {
        let mut mode = 0u32;
        // SAFETY: it writes the four bytes of `mode`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut mode, options(nostack, preserves_flags)) };
        mode.into()
    }

    #[cold]
    pub fn write(mode: u64) {
        // SAFETY: it is the mode that compiled Rust assumes, or the one that the host had.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &(mode as u32), options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod register {
    use std::arch::asm;

    pub const DEFAULT: u64 = 0;
    pub const FLAGS: u64 = 0;

    #[inline]
    pub fn read() -> u64 {
        let mode;
        // SAFETY: it only reads a register.
        unsafe { asm!("mrs {}, fpcr", out(reg) mode, options(nostack, preserves_flags)) };
        mode
    }

    #[cold]
    pub fn write(mode: u64) {
        // SAFETY: it is the mode that compiled Rust assumes, or the one that the host had.
        unsafe { asm!("msr fpcr, {}", in(reg) mode, options(nostack)) };
    }
}
