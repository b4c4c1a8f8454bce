// Fills a hash table, whose keys the standard library takes from the kernel.
use std::collections::HashSet;

fn main() {
    let size = 3000 * std::thread::available_parallelism().unwrap().get();
    let table: HashSet<String> = (0..size).map(|n| n.to_string()).collect();
    println!("{}", table.iter().next().unwrap());
}
