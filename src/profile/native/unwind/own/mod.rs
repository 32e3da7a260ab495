//! Walks a stack with one cached word for each call.
//!
//! A `rule` says how to get from a frame to its caller's, and is pure: it is handed its way to read
//! memory. `cache` keeps the rules, which `tables` reads from a module's `.eh_frame`. `memory` reads
//! the stack without ever faulting, however wrong a rule is.

mod cache;
mod memory;
mod rule;
mod tables;

pub(in super::super) use memory::ThreadMemory;
pub(in super::super) use rule::Registers;

use super::places::Places;
use crate::profile::native::modules::{BROKEN, IN_MODULE};
use crate::profile::table::Table;
use crate::profile::workspace::Workspace;
use memory::Stack;
use rule::Rule;

/// Gives the workspace the frames that called the function which took `registers`.
#[inline(never)]
pub(in super::super) fn capture(
    registers: &Registers,
    memory: &ThreadMemory,
    table: &Table,
    workspace: &mut Workspace,
) {
    let Workspace { frames, bytes, .. } = workspace;
    let (mut registers, mut places) = (*registers, Places::new(table, bytes));
    let mut stack = Stack::new(memory, registers.stack_pointer);
    let (rules, mut is_ours) = (cache::Rules::get(), true);
    let mut last_good = registers.stack_pointer;
    frames.clear();
    loop {
        let call = registers.call;
        let (frame, rule) = match places.code_at(call).zip(rules) {
            Some((code, rules)) => {
                last_good = registers.stack_pointer;
                (code.frame(call), rules.at(code, call))
            }
            None => (call as u64 % IN_MODULE, Rule::UNKNOWN),
        };
        if !std::mem::take(&mut is_ours) && !frames.push(frame) {
            break;
        }
        match rule.step(&registers, |address| stack.read(address)) {
            Some(caller) if caller.has_code() => registers = caller,
            Some(_) => break,
            None => {
                if rule != Rule::OUTERMOST {
                    frames.push(BROKEN);
                }
                break;
            }
        }
    }
    stack.remember_up_to(last_good);
}
