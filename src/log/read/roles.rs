//! Reads the keys of a name=value line that say which thread did what.

use super::name_value::{count, time, word};
use crate::log::keys::Family;
use crate::values::{Collection, Thread, Who};

/// Reads a pair whose key is a family's prefix and `member`. Returns `None` if it is not valid.
pub(super) fn read(
    family: Family,
    member: &str,
    text: &str,
    record: &mut Collection,
) -> Option<()> {
    let (roles, phases) = (&mut record.roles, &record.phases.slots);
    let slot = || phases.iter().position(|&(name, _)| name == member);
    match family {
        Family::ThreadName => {
            let is_next = usize::from(who(member)??) == roles.threads.len();
            roles.threads.try_push(Thread::new(&word(text)?, None)).ok().filter(|()| is_next)?;
        }
        Family::ThreadId => {
            roles.threads.get_mut(usize::from(who(member)??))?.0.os_id = count(text)?
        }
        Family::Threads => roles.phase_mut(slot()?).threads = count(text)?.try_into().ok()?,
        Family::Busiest => roles.phase_mut(slot()?).busiest = who(text)?,
        Family::BusiestTime => roles.phase_mut(slot()?).busiest_time = time(text)?.into(),
        Family::Outside => roles.phase_mut(slot()?).outside_pauses = time(text)?.into(),
    }
    Some(())
}

/// A line numbers its threads from 1, and has 0 for one that it cannot name.
pub(super) fn who(text: &str) -> Option<Who> {
    Some(u8::try_from(count(text)?).ok()?.checked_sub(1))
}
