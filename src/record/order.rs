//! Moving the host's small steps out from among a GPU's, so that those replay as one unit.

use super::recording::Recording;
use super::simplify::SMALL_BYTES;
use crate::Device;
use crate::graph::step::{Action, Step, View};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Start,
    Same,
    End,
}

pub(super) fn order(recording: &mut Recording) {
    if recording.steps.iter().all(|step| step.device == Device::CPU) {
        return;
    }
    let mut places = vec![Place::Same; recording.steps.len()];
    postpone_checks(recording, &mut places);
    advance_host_steps(recording, &mut places);
    let mut placed: Vec<_> = places.into_iter().zip(std::mem::take(&mut recording.steps)).collect();
    placed.sort_by_key(|(place, _)| *place);
    recording.steps = placed.into_iter().map(|(_, step)| step).collect();
}

/// A download for checks alone can come last, where its wait holds up no other work.
fn postpone_checks(recording: &Recording, places: &mut [Place]) {
    let writers = recording.writers();
    let mut users = vec![Vec::new(); recording.memories.len()];
    for (at, step) in recording.steps.iter().enumerate() {
        step.views().for_each(|view| users[view.memory].push(at));
    }
    let can_be_late = |at: &usize| matches!(recording.steps[*at].action, Action::Check(check) if check.can_be_late);
    for (at, step) in
        recording.steps.iter().enumerate().filter(|(_, step)| step.action == Action::Transfer)
    {
        let [from, to] =
            [0, 1].map(|field| step.fields[field].view().map_or(0, |view| view.memory));
        let is_unchanged = writers[recording.region[from]].iter().all(|&writer| writer < at);
        if is_unchanged && users[to].len() > 1 && users[to][1..].iter().all(can_be_late) {
            users[to].iter().for_each(|&user| places[user] = Place::End);
        }
    }
}

/// A small host step or upload comes first, unless it depends on a step that does not.
fn advance_host_steps(recording: &Recording, places: &mut [Place]) {
    // What the steps that stay behind have done so far with each region.
    let (mut is_used, mut is_written) =
        (vec![false; recording.memories.len()], vec![false; recording.memories.len()]);
    let region = |view: &View| recording.region[view.memory];
    for (step, place) in recording.steps.iter().zip(places) {
        let is_free = step.reads().all(|view| !is_written[region(view)])
            && step.writes().all(|view| !is_used[region(view)]);
        if *place == Place::Same && is_free && is_small_host_step(recording, step) {
            *place = Place::Start;
        } else {
            step.views().for_each(|view| is_used[region(view)] = true);
            step.writes().for_each(|view| is_written[region(view)] = true);
        }
    }
}

fn is_small_host_step(recording: &Recording, step: &Step) -> bool {
    let is_upload = step.action == Action::Transfer
        && step.reads().all(|view| recording.memories[view.memory].device == Device::CPU);
    (is_upload || step.device == Device::CPU && !step.is_custom())
        && step
            .writes()
            .all(|view| recording.is_private(view.memory) && view.nbytes() <= SMALL_BYTES)
}
