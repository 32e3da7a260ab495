//! The instructions that a call really executes, found with the x86 trap flag.

use iced_x86::{Decoder, DecoderOptions, Instruction};
use std::cell::RefCell;

thread_local! {
    static ADDRESSES: RefCell<Vec<u64>> = RefCell::new(Vec::with_capacity(1 << 16));
}

extern "C" fn on_trap(_: i32, _: *mut libc::siginfo_t, context: *mut libc::ucontext_t) {
    // SAFETY: the kernel passes the interrupted context.
    let next = unsafe { (*context).uc_mcontext.gregs[libc::REG_RIP as usize] };
    ADDRESSES.with_borrow_mut(|addresses| addresses.push(next as u64));
}

/// Every instruction from the entry of `function` to its return, calls included.
pub fn instructions_of<T>(function: extern "C" fn(&mut T), argument: &mut T) -> Vec<Instruction> {
    ADDRESSES.with_borrow_mut(Vec::clear);
    // SAFETY: the handler touches only its thread's list, which has room. The assembly sets the
    // trap flag around one C call, and restores the stack.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (on_trap as *const () as usize, libc::SA_SIGINFO);
        libc::sigaction(libc::SIGTRAP, &action, std::ptr::null_mut());
        std::arch::asm!(
            "pushfq", "or qword ptr [rsp], 0x100", "popfq",
            "call {function}",
            "pushfq", "and qword ptr [rsp], ~0x100", "popfq",
            function = in(reg) function, in("rdi") argument, clobber_abi("C"),
        );
    }
    let decode = |&address: &u64| {
        // SAFETY: it was just executed, and more code follows it in the same mapping.
        let bytes = unsafe { std::slice::from_raw_parts(address as *const u8, 15) };
        Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode()
    };
    // The last four traps come after the return.
    ADDRESSES.with_borrow(|addresses| addresses[..addresses.len() - 4].iter().map(decode).collect())
}
