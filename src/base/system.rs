//! What differs between operating systems.
//!
//! These need nothing here:
//! - Executable memory is `cranelift-jit`'s. It asks for the size of a page, which is 16 KiB on Apple silicon, and
//!   flushes the instruction cache. It does not use `MAP_JIT`, so Apple's `allow-jit` entitlement is not enough for it.
//! - Calls follow the convention that Cranelift has for the triple. Apple's departs from Arm's only for narrow,
//!   variadic and stacked arguments, and generated code passes none of those.
//! - A slow core takes fewer ranges of a shared loop, so cores of two speeds count alike.

use std::ops::Range;

use target_lexicon::Triple;

/// The system that code is generated for. In a debug build, a test may name another whose code runs here too.
pub(crate) fn triple() -> Triple {
    let named = cfg!(debug_assertions).then(|| std::env::var("CINN_JIT_TEST_TRIPLE").ok()?.parse().ok());
    named.flatten().unwrap_or_else(Triple::host)
}

/// The addresses of the stack that the system gave this thread.
pub(crate) fn own_stack() -> Option<Range<usize>> {
    cfg_select! {
        target_os = "linux" => {
            let (mut attributes, mut start, mut bytes) = (std::mem::MaybeUninit::uninit(), std::ptr::null_mut(), 0);
            // SAFETY: the attributes are read and destroyed only once they have been initialised.
            unsafe {
                (libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0).then_some(())?;
                let is_known = libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut bytes) == 0;
                libc::pthread_attr_destroy(attributes.as_mut_ptr());
                is_known.then(|| start.addr()..start.addr() + bytes)
            }
        }
        target_os = "macos" => {
            // SAFETY: both only read what is known of a live thread.
            let (end, bytes) = unsafe {
                let thread = libc::pthread_self();
                (libc::pthread_get_stackaddr_np(thread).addr(), libc::pthread_get_stacksize_np(thread))
            };
            Some(end.checked_sub(bytes)?..end)
        }
        windows => {
            let (mut start, mut end) = (0, 0);
            // SAFETY: it writes those two words.
            unsafe { windows_sys::Win32::System::Threading::GetCurrentThreadStackLimits(&mut start, &mut end) };
            Some(start..end)
        }
        _ => None,
    }
}

/// Only Linux has huge pages that need no privilege. A refusal does no harm.
pub(crate) fn advise_huge_pages(start: *mut u8, bytes: usize) {
    cfg_select! {
        // SAFETY: this advice changes no memory's contents or rights, whatever the range.
        target_os = "linux" => _ = unsafe { libc::madvise(start.cast(), bytes, libc::MADV_HUGEPAGE) },
        _ => _ = (start, bytes),
    }
}
