//! The one thread pool.
//!
//! It runs one job at a time, and a caller who finds it busy does the work alone. Each thread starts
//! on its own share of the tasks, so repeated ops find their data in the same core's cache, and then
//! helps with the others' shares, so nobody waits for a thread that is slow to wake. With many threads,
//! only the caller's work grows with their number: one store and two loads for each.

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use memmap2::MmapMut;
use smallvec::SmallVec;

use crate::Result;
use crate::limits::{MAX_THREADS, check_threads};

/// How long an idle worker watches for the next op before it sleeps. Waking takes about as long.
const WATCH: Duration = Duration::from_micros(200);
/// Each thread wakes this many others, since a system call for each would hold up the caller.
const WAKES: usize = 4;
/// A worker stops looking for tasks after this many finished shares in a row. Each look takes a
/// cache line from a thread that is still working.
const LOOKS: usize = 3;
const STACK_BYTES: usize = 2 << 20;

/// Zero until first read or set.
static THREADS: AtomicUsize = AtomicUsize::new(0);
static POOL: AtomicPtr<Pool> = AtomicPtr::new(ptr::null_mut());

/// The most threads that one CPU op uses.
///
/// Until it is set, this is the number of fast physical cores that the process may use, within its
/// affinity mask and cgroup quota, or `OMP_NUM_THREADS` if that is lower.
pub fn get_num_threads() -> usize {
    if THREADS.load(Relaxed) == 0 {
        let allowed = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let allowed = crate::system::fast_cores().map_or(allowed, |cores| cores.clamp(1, allowed));
        // Launchers such as torchrun and Ray share a host between processes through this variable.
        let share = std::env::var("OMP_NUM_THREADS").ok().and_then(|text| text.trim().parse().ok());
        let threads = share.filter(|share| (1..allowed).contains(share)).unwrap_or(allowed);
        let _ = THREADS.compare_exchange(0, threads, Relaxed, Relaxed);
    }
    THREADS.load(Relaxed)
}

/// Sets the most threads that one CPU op uses. Results don't depend on it.
///
/// # Errors
///
/// Unless `threads` is 1 to 1024.
pub fn set_num_threads(threads: usize) -> Result<()> {
    check_threads(threads)?;
    THREADS.store(threads, Relaxed);
    Ok(())
}

/// A value on cache lines of its own.
#[derive(Default)]
#[repr(align(128))]
struct Apart<T>(T);

/// Takes a task's number and a worker's.
type Body<'a> = &'a (dyn Fn(usize, usize) + Sync);

struct Work<'a> {
    body: Body<'a>,
    /// Those who have the offer. Worker 0 is the caller, and is not among them.
    workers: &'a [Worker],
    /// For each thread, the next task of its share and the end of the share.
    shares: SmallVec<[Apart<(AtomicUsize, usize)>; 8]>,
}

impl Work<'_> {
    fn help(&self, worker: usize) {
        self.workers.iter().skip(worker * WAKES).take(WAKES).for_each(|next| next.thread.unpark());
        let (before, from_own) = self.shares.split_at(worker);
        let mut finished = 0;
        for Apart((next, end)) in from_own.iter().chain(before) {
            finished = if next.load(Relaxed) < *end { 0 } else { finished + 1 };
            // The caller looks at every share, so no task is left.
            if finished == LOOKS && worker > 0 {
                return;
            }
            while next.load(Relaxed) < *end {
                let task = next.fetch_add(1, Relaxed);
                if task < *end {
                    (self.body)(task, worker);
                }
            }
        }
    }
}

/// All that a caller and a worker say to each other. Each cache line that passes between two cores
/// can take a quarter of a microsecond, so this is one word: null, work on offer, or [`TAKEN`].
type Mailbox = Apart<AtomicPtr<Work<'static>>>;
const TAKEN: *mut Work<'static> = ptr::dangling_mut();

struct Worker {
    thread: Thread,
    mailbox: Arc<Mailbox>,
}

#[derive(Default)]
struct Pool {
    /// Whoever holds this lock has the pool.
    workers: Mutex<Vec<Worker>>,
}

impl Pool {
    fn get() -> &'static Self {
        if POOL.load(Acquire).is_null() {
            // A thread that loses this race leaks an empty pool.
            let new = Box::into_raw(Box::default());
            let _ = POOL.compare_exchange(ptr::null_mut(), new, Release, Relaxed);
        }
        // SAFETY: pools are never freed, and the pointer is cleared only in a new child process,
        // whose one thread is then inside `fork`.
        unsafe { &*POOL.load(Acquire) }
    }
}

fn serve(worker: usize, Apart(mailbox): &Mailbox) {
    loop {
        let idle_since = Instant::now();
        while !spin_until(|| !mailbox.load(Relaxed).is_null()) {
            match idle_since.elapsed() < WATCH {
                true => thread::yield_now(),
                false => thread::park(),
            }
        }
        if let Ok(work) =
            mailbox.fetch_update(Acquire, Relaxed, |work| (!work.is_null()).then_some(TAKEN))
        {
            // SAFETY: only this thread writes `TAKEN`, so this was work on offer. Its owner can no
            // longer withdraw it, and waits until the mailbox is null.
            unsafe { &*work }.help(worker);
            mailbox.store(ptr::null_mut(), Release);
        }
    }
}

/// Starts workers until there are `wanted`, or the system has no more to give.
fn grow(workers: &mut Vec<Worker>, wanted: usize) {
    // A thread that gets its stack, but then no memory for its own variables, ends the process.
    while workers.len() < wanted && MmapMut::map_anon(4 * STACK_BYTES).is_ok() {
        let number = workers.len() + 1;
        let mailbox = Arc::<Mailbox>::default();
        let own = Arc::clone(&mailbox);
        let builder = thread::Builder::new().name(format!("anydevice-{number}"));
        match builder.stack_size(STACK_BYTES).spawn(move || serve(number, &own)) {
            Ok(handle) => workers.push(Worker { thread: handle.thread().clone(), mailbox }),
            Err(_) => return,
        }
    }
}

/// Whether `done` came true within a few microseconds.
fn spin_until(done: impl Fn() -> bool) -> bool {
    (0..256).any(|_| {
        std::hint::spin_loop();
        done()
    })
}

/// Withdraws the work from these workers when dropped, and waits for those who took it up.
struct Offer<'a>(&'a [Worker]);

impl Drop for Offer<'_> {
    fn drop(&mut self) {
        for Worker { mailbox, .. } in self.0 {
            let withdraw = |work: *mut Work<'static>| {
                (!work.is_null() && work != TAKEN).then_some(ptr::null_mut())
            };
            if mailbox.0.fetch_update(Relaxed, Acquire, withdraw) == Err(TAKEN) {
                while !spin_until(|| mailbox.0.load(Acquire).is_null()) {
                    thread::yield_now();
                }
            }
        }
    }
}

/// Calls `body(task, worker)` once for each task. Workers are below both `threads` and `tasks`.
pub(super) fn run(tasks: usize, threads: usize, body: Body<'_>) {
    let pool = Pool::get();
    let threads = threads.min(tasks);
    let (Ok(mut workers), 2..) = (pool.workers.try_lock(), threads) else {
        return (0..tasks).for_each(|task| body(task, 0));
    };
    grow(&mut workers, threads - 1);
    let start = |share: usize| share * (tasks / threads) + share.min(tasks % threads);
    let shares = (0..threads).map(|share| Apart((start(share).into(), start(share + 1))));
    let workers = &workers[..workers.len().min(threads - 1)];
    let work = Work { body, workers, shares: shares.collect() };
    let offer = Offer(workers);
    // The last come first, so that a worker wakes only those who already have the offer.
    for worker in offer.0.iter().rev() {
        worker.mailbox.0.store(ptr::from_ref(&work).cast_mut().cast(), Release);
    }
    work.help(0);
}

/// Abandons the pool, whose threads a forked child does not have.
pub(super) fn forget() {
    POOL.store(ptr::null_mut(), Relaxed);
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;
    use std::sync::atomic::Ordering::SeqCst;

    use super::*;

    #[test]
    fn every_task_runs_once_and_no_worker_number_is_shared() {
        for (tasks, threads) in [(0, 4), (1, 4), (3, 8), (1000, 3), (1001, 16)].repeat(20) {
            let runs: Vec<_> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
            let busy: Vec<_> = (0..threads.min(tasks)).map(|_| AtomicBool::new(false)).collect();
            let shared = AtomicBool::new(false);
            run(tasks, threads, &|task, worker| {
                shared.fetch_or(busy[worker].swap(true, SeqCst), SeqCst);
                runs[task].fetch_add(1, SeqCst);
                busy[worker].store(false, SeqCst);
            });
            assert!(runs.iter().all(|runs| runs.load(SeqCst) == 1));
            assert!(!shared.load(SeqCst));
        }
    }

    #[test]
    fn sleeping_workers_all_wake_each_other() {
        let is_joined_by_all = || {
            thread::sleep(10 * WATCH);
            let (arrived, start) = (AtomicUsize::new(0), Instant::now());
            run(64, 64, &|_, _| {
                arrived.fetch_add(1, SeqCst);
                while arrived.load(SeqCst) < 64 && start.elapsed() < Duration::from_secs(2) {
                    thread::sleep(WATCH);
                }
            });
            start.elapsed() < Duration::from_secs(2)
        };
        // Another test may have the pool, and the caller then works alone.
        assert_eq!((0..10).filter(|_| is_joined_by_all()).take(2).count(), 2);
    }

    #[test]
    fn a_task_can_start_a_job_of_its_own() {
        let total = AtomicUsize::new(0);
        run(4, 2, &|_, _| run(5, 2, &|task, _| _ = total.fetch_add(task, SeqCst)));
        assert_eq!(total.load(SeqCst), 4 * (1 + 2 + 3 + 4));
    }
}
