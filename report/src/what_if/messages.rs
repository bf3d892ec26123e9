//! Which calls on other ranks an MPI call waits for. Calls come in the order of time, and are known by their starts.
//!
//! MPI's own rule pairs them: the n-th collective with the n-th on every rank, and the n-th message from one rank to
//! another with the n-th receive for it. A call that had not started when another ended is not waited for.

use std::collections::{HashMap, VecDeque};

/// Of more ranks in a collective, those that came last stand for all.
const MAX_AWAITED: usize = 64;

/// One end of a message: its source, its destination, its number among those between the two, and whether it is sent.
#[derive(Clone, Copy)]
struct Half {
    way: (u32, u32),
    number: usize,
    is_sent: bool,
}

enum Call {
    Collective {
        number: usize,
        root: Option<u32>,
    },
    /// Nothing if the other end is not known.
    Message(Option<Half>),
}

#[derive(Default)]
pub(super) struct Messages<'r> {
    open: HashMap<usize, Call>,
    collectives: HashMap<(u32, &'r str), usize>,
    meetings: HashMap<(&'r str, usize), Vec<(u32, usize)>>,
    /// By their way and whether they send.
    halves: HashMap<((u32, u32), bool), Vec<usize>>,
    /// By rank: those that no wait has completed yet.
    requests: HashMap<u32, VecDeque<Option<Half>>>,
    latest_send: Option<usize>,
}

impl<'r> Messages<'r> {
    pub fn start(&mut self, rank: u32, routine: &'r str, peer: Option<u32>, start: usize) {
        let call = match routine {
            "MPI_Send" | "MPI_Isend" | "MPI_Recv" | "MPI_Irecv" => {
                let is_sent = routine.ends_with("end");
                self.latest_send = is_sent.then_some(start).or(self.latest_send);
                Call::Message(peer.map(|peer| {
                    let way = if is_sent { (rank, peer) } else { (peer, rank) };
                    let earlier = self.halves.entry((way, is_sent)).or_default();
                    earlier.push(start);
                    Half { way, number: earlier.len() - 1, is_sent }
                }))
            }
            "MPI_Wait" | "MPI_Waitall" => return,
            _ => {
                let count = self.collectives.entry((rank, routine)).or_default();
                self.meetings.entry((routine, *count)).or_default().push((rank, start));
                *count += 1;
                Call::Collective { number: *count - 1, root: peer }
            }
        };
        self.open.insert(start, call);
    }

    /// The starts of the calls that this one needs.
    pub fn end(&mut self, rank: u32, routine: &'r str, start: usize) -> Vec<usize> {
        match self.open.remove(&start) {
            Some(Call::Collective { number, root }) => {
                let gathers = routine.contains("Reduce") || routine.contains("Gather");
                let is_needed = |other: u32| root.is_none_or(|root| root == if gathers { rank } else { other });
                let met =
                    self.meetings[&(routine, number)].iter().filter(|(other, at)| is_needed(*other) || *at > start);
                let mut needed = Vec::from_iter(met.map(|(_, at)| *at));
                needed.split_off(needed.len().saturating_sub(MAX_AWAITED))
            }
            Some(Call::Message(half)) if routine.starts_with("MPI_I") => {
                self.requests.entry(rank).or_default().push_back(half);
                Vec::new()
            }
            Some(Call::Message(half)) => Vec::from_iter(self.other_end(half, start)),
            None => {
                let mut requests = self.requests.remove(&rank).unwrap_or_default();
                let can_be_done =
                    |half: &Option<Half>| half.is_none_or(|own| own.is_sent || self.other_end(*half, start).is_some());
                let done = match routine {
                    "MPI_Wait" => {
                        Vec::from_iter(requests.iter().position(can_be_done).and_then(|at| requests.remove(at)))
                    }
                    _ => requests.drain(..).collect(),
                };
                self.requests.insert(rank, requests);
                done.into_iter().filter_map(|half| self.other_end(half, start)).collect()
            }
        }
    }

    /// A sender waits only for a large message, which shows in that its receive began meanwhile.
    fn other_end(&self, half: Option<Half>, start: usize) -> Option<usize> {
        let Some(Half { way, number, is_sent }) = half else { return self.latest_send.filter(|send| *send > start) };
        self.halves.get(&(way, !is_sent))?.get(number).copied().filter(|other| !is_sent || *other > start)
    }
}
