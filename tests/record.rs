//! Recorded functions, from Rust. tests/python/ops/test_record.py has the rest.

use std::sync::{Mutex, OnceLock};
use std::thread;

use anydevice::ops::Out;
use anydevice::{DType, ErrorKind, Recorded, Result, Tensor, record};

fn vector(values: &[i64]) -> Tensor {
    Tensor::new(values, "cpu").unwrap()
}

#[test]
fn a_function_writes_its_state_in_each_call_and_the_owner_has_it_afterwards() -> Result<()> {
    let (mut cache, mut runs) = (Tensor::zeros(6, DType::Int64, "cpu")?, 0);
    let step = record(|[position]| {
        runs += 1;
        Out::new(&mut cache).put_along_axis(position, (position * 10)?, 0)
    });
    (0..6).try_for_each(|position| step.call([&vector(&[position])]))?;
    assert_eq!(step.call([&vector(&[6])]).unwrap_err().kind(), ErrorKind::Index);
    drop(step);
    assert_eq!((cache.to_vec::<i64>()?, runs), (vec![0, 10, 20, 30, 40, 50], 2));
    Out::new(&mut cache).assign(0)
}

#[test]
fn a_counter_in_the_closure_is_an_error_in_the_second_call() -> Result<()> {
    let mut position = 0;
    let step = record(|[x]| {
        position += 1;
        x + position
    });
    step.call([&vector(&[1])])?;
    let error = step.call([&vector(&[1])]).unwrap_err().to_string();
    assert!(error.contains("add, has another number than in the first call"), "{error}");
    Ok(())
}

#[test]
fn no_slice_can_be_had_inside_a_function_or_of_what_its_replays_write() -> Result<()> {
    let reads = record(|[x]| x.as_slice::<i64>().map(drop));
    assert!(reads.call([&vector(&[1])]).unwrap_err().to_string().contains("cannot read"));

    let shared = Mutex::new(vector(&[0]));
    let step = record(|[x]| Out::new(&mut shared.lock().unwrap()).assign(x));
    (0..4).try_for_each(|value| step.call([&vector(&[value])]))?;
    let written = shared.lock().unwrap();
    assert!(written.as_slice::<i64>().is_err());
    assert_eq!(written.to_vec::<i64>()?, [3]);
    Ok(())
}

#[test]
fn a_replay_sees_a_write_to_a_held_tensor_and_a_clone_still_stops_one() -> Result<()> {
    let weight = Mutex::new(vector(&[1]));
    let step = record(|[x]| x * &*weight.lock().unwrap());
    (0..3).try_for_each(|_| step.call([&vector(&[2])]).map(drop))?;
    Out::new(&mut weight.lock().unwrap()).assign(5)?;
    assert_eq!(step.call([&vector(&[2])])?.item::<i64>()?, 10);
    let _clone = weight.lock().unwrap().clone();
    assert!(Out::new(&mut weight.lock().unwrap()).assign(6).is_err());
    Ok(())
}

#[test]
fn threads_share_a_function_and_one_that_panics_leaves_its_thread_usable() {
    let step = record(|[x]| {
        assert!(x.numel() == 1, "only one element is expected");
        Ok([(x + 1)?, (x * x)?])
    });
    let work = |number: i64| {
        let wrong = std::panic::AssertUnwindSafe(|| step.call([&vector(&[1, 2])]));
        assert!(std::panic::catch_unwind(wrong).is_err());
        for _ in 0..200 {
            let results = step.call([&vector(&[number])]).unwrap();
            assert_eq!(results.map(|x| x.item::<i64>().unwrap()), [number + 1, number * number]);
        }
    };
    thread::scope(|scope| (0..4).for_each(|number| drop(scope.spawn(move || work(number)))));
}

#[test]
fn a_function_that_calls_itself_is_an_error() {
    static STEP: OnceLock<Recorded<'static, 1>> = OnceLock::new();
    let step = STEP.get_or_init(|| record(|[x]| STEP.wait().call([x])));
    assert!(step.call([&vector(&[1])]).unwrap_err().to_string().contains("cannot call itself"));
}
