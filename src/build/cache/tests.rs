use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use super::evict::{DEFAULT_LIMIT, parse_size};
use super::*;

fn cache(limit: u64) -> (TempDir, Cache) {
    let folder = TempDir::new().unwrap();
    let cache = Cache::open(folder.path(), limit).unwrap();
    (folder, cache)
}

fn put(cache: &Cache, name: &str, content: &[u8], inputs: &[&Path]) -> Entry {
    let make = |draft: &Path| {
        fs::write(draft.join("out"), content).unwrap();
        Ok(inputs.iter().map(PathBuf::from).collect())
    };
    cache.get_or_make(Key::of(name), make).unwrap()
}

fn content(entry: &Entry) -> Vec<u8> {
    fs::read(entry.folder.join("out")).unwrap()
}

#[test]
fn an_entry_is_made_again_only_when_an_input_changes() {
    let (folder, cache) = cache(DEFAULT_LIMIT);
    let header = folder.path().join("user.h");
    fs::write(&header, "1").unwrap();
    let first = put(&cache, "unit", b"first", &[&header]);
    assert_eq!(content(&put(&cache, "unit", b"second", &[&header])), b"first");
    fs::write(&header, "22").unwrap();
    let third = put(&cache, "unit", b"third", &[&header]);
    assert_eq!((content(&first), content(&third)), (b"first".to_vec(), b"third".to_vec()));
    assert_ne!(first.digest, third.digest);
    assert_eq!(content(&put(&cache, "unit", b"fourth", &[&header])), b"third");
}

#[test]
fn a_damaged_entry_is_not_used() {
    let (_folder, cache) = cache(DEFAULT_LIMIT);
    let damages: [fn(Vec<u8>) -> Vec<u8>; 3] =
        [|_| Vec::new(), |old| vec![0; old.len()], |old| old.into_iter().rev().collect()];
    for victim in ["out", RECORD] {
        put(&cache, victim, &[9, 0], &[]);
        for (round, damage) in (1..).zip(damages) {
            let file = cache.get(Key::of(victim)).unwrap().folder.join(victim);
            fs::write(&file, damage(fs::read(&file).unwrap())).unwrap();
            assert_eq!(content(&put(&cache, victim, &[round, 0], &[])), [round, 0]);
        }
    }
}

#[test]
fn a_damaged_total_does_not_stop_eviction() {
    let (_folder, cache) = cache(10_000);
    fs::write(cache.folder().join("size"), [0xff; 64]).unwrap();
    (0..20).for_each(|round| _ = put(&cache, &round.to_string(), &[0; 2000], &[]));
    assert!(cache.size() <= 10_000);
}

#[test]
fn a_failure_leaves_nothing() {
    let (_folder, cache) = cache(DEFAULT_LIMIT);
    let fail = |draft: &Path| {
        fs::write(draft.join("out"), "half").unwrap();
        Err(Error::new("interrupted"))
    };
    assert!(cache.get_or_make(Key::of("unit"), fail).is_err());
    assert_eq!(files_below(cache.folder()), []);
}

#[test]
fn concurrent_callers_make_an_entry_once() {
    let (_folder, cache) = cache(DEFAULT_LIMIT);
    let made = AtomicUsize::new(0);
    let make = |_: &Path| {
        made.fetch_add(1, Ordering::SeqCst);
        std::thread::sleep(Duration::from_millis(30));
        Ok(Vec::new())
    };
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| cache.get_or_make(Key::of("unit"), make).unwrap());
        }
    });
    assert_eq!(made.into_inner(), 1);
}

#[test]
fn eviction_keeps_the_size_bounded_and_spares_what_is_in_use() {
    let (_folder, cache) = cache(10_000);
    let held = put(&cache, "held", &[1; 2000], &[]);
    for round in 0..20 {
        put(&cache, &round.to_string(), &[0; 2000], &[]);
        assert!(cache.size() <= 10_000);
    }
    assert_eq!(content(&held), [1; 2000]);
    assert!(cache.get(Key::of("0")).is_none() && cache.get(Key::of("19")).is_some());
}

#[test]
fn sizes_take_units() {
    let sizes = ["123", "2k", "1.5 GiB", "500MB"].map(|text| parse_size(text).unwrap());
    assert_eq!(sizes, [123, 2048, 3 << 29, 500 << 20]);
    assert!(parse_size("lots").is_err());
}
