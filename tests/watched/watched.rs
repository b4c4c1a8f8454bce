// Leaks 100 blocks of 1000 bytes; then one thread waits for a mutex, and others for work.
use std::sync::{mpsc, Condvar, Mutex};
use std::{thread, time::Duration};

static TABLE: Mutex<u32> = Mutex::new(0);
static READY: (Mutex<bool>, Condvar) = (Mutex::new(false), Condvar::new());

#[no_mangle]
#[inline(never)]
pub fn leak() -> usize {
    let mut bytes: Vec<u8> = vec![1; 10];
    bytes.reserve_exact(990);
    bytes.leak().as_ptr() as usize
}

fn main() {
    assert!((0..100).fold(0, |all, _| all | leak()) != 0);
    let idler = thread::spawn(|| drop(READY.1.wait_while(READY.0.lock().unwrap(), |ready| !*ready)));
    let (sender, receiver) = mpsc::channel();
    let listener = thread::spawn(move || receiver.recv().unwrap());
    let held = TABLE.lock().unwrap();
    let waiter = thread::spawn(|| *TABLE.lock().unwrap() += 1);
    thread::sleep(Duration::from_millis(400));
    drop(held);
    waiter.join().unwrap();
    *READY.0.lock().unwrap() = true;
    READY.1.notify_one();
    idler.join().unwrap();
    sender.send(()).unwrap();
    listener.join().unwrap();
}
