//! Finds the selected sites in the tree, asks for their probes and nests them.

use flowprobe_ir::Name;
use rustc_hash::FxHashMap;

use super::Selection;
use crate::api::Vendor;
use crate::provider::Contents;
use crate::provider::Library;
use crate::provider::Place;
use crate::provider::Probe;
use crate::provider::Provider;
use crate::provider::TeamProbe;
use crate::site::Context;
use crate::site::Element;
use crate::site::Member;
use crate::site::Nesting;
use crate::site::{SiteKind, Traits};
use crate::tree::Site;
use crate::tree::{Guard, Program, Stmt, VarId, walk};

pub(super) const IN_DEVICE_CODE: &str = "it lies in GPU code, where no provider can run";

/// Whether a request led to anything, or else why not.
type Outcome = Result<(), String>;

/// What became of every request.
pub(super) struct Outcomes {
    pub of_selection: Vec<Outcome>,
    /// By the marked element and the provider.
    pub of_mark: FxHashMap<(SiteKind, Element, usize), Outcome>,
    /// For each provider.
    pub has_probes: Vec<bool>,
    /// The name of each site in an innermost loop that has a probe, after the selection that asked for it.
    pub in_innermost_loops: Vec<(usize, String)>,
    pub teams: FxHashMap<VarId, TeamProbe>,
    /// By the sites' new ids.
    pub traits: Vec<Traits>,
}

/// A request for one provider at one site.
#[derive(Clone)]
struct Request {
    provider: usize,
    spelling: Name,
    origin: Origin,
}

#[derive(Clone, Copy)]
enum Origin {
    Mark,
    Selection(usize),
    /// Another provider has brought this one along.
    Companion,
}

/// The requests at a site that is open, which its parts may inherit.
struct Enclosing {
    kind: SiteKind,
    requests: Vec<Request>,
}

pub(super) struct Weaver<'a> {
    program: &'a Program,
    annexes: &'a [(Nesting, Traits)],
    vendor: Vendor,
    providers: &'a [Box<dyn Provider>],
    selections: &'a [Selection],
    /// A mark that does not parse is reported from the graph, where its place is known.
    parsed_marks: FxHashMap<Name, Option<Selection>>,
    enclosing: Vec<Enclosing>,
    next_id: u32,
    next_slot: u32,
    pub outcomes: Outcomes,
}

/// One statement for each line of `text`.
pub(super) fn lines(text: &str) -> Vec<Stmt> {
    text.lines().filter(|line| !line.trim().is_empty()).map(|line| Stmt::Text(line.into())).collect()
}

/// Puts `probe` around `body`. A probe that only opens shares the scope of the next one inside, if it has one.
fn guard(probe: &Probe, mut body: Vec<Stmt>, body_is_a_probe: bool) -> Vec<Stmt> {
    let (open, close) = (lines(&probe.open), lines(&probe.close));
    if let ([Stmt::Guard(inner)], true) = (&mut body[..], body_is_a_probe && close.is_empty() && probe.after.is_empty())
    {
        inner.open.splice(0..0, open);
        return body;
    }
    // The site's own labels and declarations must not be in the way of what follows them.
    if !probe.after.is_empty() && !body_is_a_probe && !body.is_empty() {
        body = vec![Stmt::Block(body)];
    }
    body.extend(lines(&probe.after));
    vec![Stmt::Guard(Box::new(Guard { on_throw: !close.is_empty(), open, body, close }))]
}

/// The first probe ends up outermost.
fn wrap(body: Vec<Stmt>, probes: Vec<Probe>) -> Vec<Stmt> {
    probes.iter().rev().enumerate().fold(body, |body, (depth, probe)| guard(probe, body, depth > 0))
}

fn contents(site: &Site, body: &[Stmt]) -> Contents {
    let mut found = Contents::default();
    let mut note = |inner: &Site| {
        let is_leaf = matches!(inner.kind, SiteKind::Map | SiteKind::Copy | SiteKind::Node | SiteKind::Tasklet);
        found.gpu_work |= is_leaf && inner.stream.is_some() || inner.context == Context::Device;
        // Library calls and large copies start their own teams.
        found.threads |= inner.per_thread || matches!(inner.kind, SiteKind::Node | SiteKind::Copy);
        found.thread_site |=
            inner.per_thread && !site.per_thread && (site.kind, site.element) == (inner.kind, inner.element);
    };
    note(site);
    walk(body, &mut |stmt| {
        if let Stmt::Site(inner, _) = stmt {
            note(inner);
        }
    });
    found
}

/// The variable of the team that `body` starts, other than in a site of its own.
fn team_in(body: &[Stmt]) -> Option<VarId> {
    body.iter().find_map(|stmt| match stmt {
        Stmt::Parallel(parallel) => Some(parallel.team),
        Stmt::Site(..) => None,
        _ => {
            let mut found = None;
            stmt.for_each_list(&mut |inner| found = found.or_else(|| team_in(inner)));
            found
        }
    })
}

/// Any success counts, since one request may reach many sites.
fn merge(outcome: &mut Outcome, latest: &Outcome) {
    if outcome.is_err() {
        outcome.clone_from(latest);
    }
}

impl<'a> Weaver<'a> {
    pub fn new(
        program: &'a Program,
        annexes: &'a [(Nesting, Traits)],
        vendor: Vendor,
        providers: &'a [Box<dyn Provider>],
        selections: &'a [Selection],
    ) -> Self {
        let outcomes = Outcomes {
            of_selection: vec![Err("no site matches it".into()); selections.len()],
            of_mark: FxHashMap::default(),
            has_probes: vec![false; providers.len()],
            in_innermost_loops: Vec::new(),
            teams: FxHashMap::default(),
            traits: Vec::new(),
        };
        Weaver {
            program,
            annexes,
            vendor,
            providers,
            selections,
            parsed_marks: FxHashMap::default(),
            enclosing: Vec::new(),
            next_id: 0,
            next_slot: 0,
            outcomes,
        }
    }

    pub fn weave(&mut self, body: &mut [Stmt]) {
        for stmt in body {
            match stmt {
                Stmt::Site(site, body) => self.site(site, body),
                _ => stmt.for_each_list_mut(&mut |inner| self.weave(inner)),
            }
        }
    }

    fn site(&mut self, site: &mut Site, body: &mut Vec<Stmt>) {
        let (nesting, traits) =
            site.id.replace(self.next_id).map(|id| self.annexes[id as usize].clone()).unwrap_or_default();
        self.outcomes.traits.push(traits);
        self.next_id += 1;
        let requests = self.requests(site);
        let probes = if requests.is_empty() {
            Vec::new()
        } else {
            self.probes(site, (contents(site, body), nesting), &requests)
        };
        self.probe_team(site, body, nesting);
        self.next_slot += u32::from(!site.probed_by.is_empty());
        self.enclosing.push(Enclosing { kind: site.kind, requests });
        self.weave(body);
        self.enclosing.pop();
        *body = wrap(std::mem::take(body), probes);
    }

    fn requests(&mut self, site: &Site) -> Vec<Request> {
        if site.per_thread {
            return self.enclosing.last().map(|map| map.requests.clone()).unwrap_or_default();
        }
        let mut requests = Vec::new();
        let mut ask = |selection: &Selection, origin| {
            requests.push(Request { provider: selection.provider, spelling: selection.spelling.clone(), origin });
        };
        for mark in site.marks.iter().chain(&site.symbol_mark) {
            let parsed = self
                .parsed_marks
                .entry(mark.clone())
                .or_insert_with(|| Selection::parse_mark(mark, self.providers).ok());
            if let Some(mark) = parsed.as_ref().filter(|mark| mark_applies(mark, &*self.providers[mark.provider], site))
            {
                ask(mark, Origin::Mark);
            }
        }
        for (index, selection) in self.selections.iter().enumerate() {
            if self.selects(selection, index, site) {
                ask(selection, Origin::Selection(index));
            }
        }
        let wanted = requests.iter().flat_map(|request| self.providers[request.provider].companions(site.kind));
        let companions = Vec::from_iter(wanted.filter_map(|name| {
            let provider = self.providers.iter().position(|provider| provider.name() == *name)?;
            Some(Request { provider, spelling: (*name).into(), origin: Origin::Companion })
        }));
        requests.extend(companions);
        requests.sort_by_key(|request| request.provider);
        requests
    }

    /// Those of the site at hand.
    fn members(&self) -> &[Member] {
        self.outcomes.traits.last().map_or(&[], |traits| &traits.members)
    }

    /// A selected state or graph covers its parts just as a marked one does.
    fn selects(&self, selection: &Selection, index: usize, site: &Site) -> bool {
        let provider = &*self.providers[selection.provider];
        let takes = |own: &Member| {
            selection.takes_kind(provider, own.kind, site.in_map) && selection.takes_name(&own.name, &own.label)
        };
        if matches(selection, provider, site) || (provider.suits(site.kind) && self.members().iter().any(takes)) {
            return true;
        }
        let Some(owner) = site.kind.owner().filter(|_| provider.covers_parts() && provider.suits(site.kind)) else {
            return false;
        };
        if owner == SiteKind::Sdfg {
            // Init and exit lie outside their graph's site, and an allocation may have been moved out of it.
            return !site.in_map
                && selection.takes_kind(provider, owner, false)
                && selection.takes_name(&format!("sdfg_{}", site.graph), &site.graph);
        }
        let state = self.enclosing.iter().rev().find(|open| open.kind == owner);
        let is_this = |request: &Request| matches!(request.origin, Origin::Selection(from) if from == index);
        !site.in_map && state.is_some_and(|state| state.requests.iter().any(is_this))
    }

    fn probes(&mut self, site: &mut Site, about: (Contents, Nesting), requests: &[Request]) -> Vec<Probe> {
        let mut probes = Vec::new();
        for same_provider in requests.chunk_by(|a, b| a.provider == b.provider) {
            let outcome = self.ask(site, about, same_provider).map(|probe| {
                if let Some(probe) = probe {
                    let provider = same_provider[0].provider;
                    self.outcomes.has_probes[provider] = true;
                    site.probed_by.push(self.providers[provider].name().into());
                    probes.push(probe);
                }
            });
            for request in same_provider {
                self.record(site, request, &outcome);
            }
        }
        let selection = requests.iter().find_map(|request| match request.origin {
            Origin::Selection(index)
                if site.probed_by.iter().any(|name| name == self.providers[request.provider].name()) =>
            {
                Some(index)
            }
            _ => None,
        });
        if about.1.in_innermost_loop {
            self.outcomes.in_innermost_loops.extend(selection.map(|index| (index, site.name.clone())));
        }
        probes
    }

    fn is_sampling(&self, provider: usize) -> bool {
        self.outcomes.has_probes[provider] && self.providers[provider].takes_samples()
    }

    fn probe_team(&mut self, site: &mut Site, body: &[Stmt], nesting: Nesting) {
        for index in 0..self.providers.len() {
            let is_offered = self.is_sampling(index) && site.context == Context::Host;
            let Some(team) = is_offered.then(|| team_in(body)).flatten() else { continue };
            let provider = &*self.providers[index];
            let place = self.place(provider, site, (contents(site, body), nesting), &[]);
            if let Some(probe) = provider.team_probe(&place) {
                let all = self.outcomes.teams.entry(team).or_default();
                all.around += &probe.around;
                all.on_each_thread += &probe.on_each_thread;
                site.probed_by.push(provider.name().into());
            }
        }
    }

    fn place<'p>(
        &'p self,
        provider: &'p dyn Provider,
        site: &'p Site,
        (contents, nesting): (Contents, Nesting),
        spellings: &'p [Name],
    ) -> Place<'p> {
        let Program { signature, uses_gpu, vars, .. } = self.program;
        let library = Library { signature, vendor: self.vendor, uses_gpu: *uses_gpu, provider: provider.name() };
        Place { site, slot: self.next_slot, contents, nesting, spellings, library, vars }
    }

    fn ask(&self, site: &Site, about: (Contents, Nesting), requests: &[Request]) -> crate::provider::Answer {
        let provider = &*self.providers[requests[0].provider];
        if self.is_sampling(requests[0].provider) {
            return Ok(None);
        }
        if site.context == Context::Device {
            return Err(IN_DEVICE_CODE.into());
        }
        if !provider.suits(site.kind)
            && site.symbol_mark.as_ref().is_none_or(|mark| requests.iter().all(|request| request.spelling != *mark))
        {
            return Err(format!("`{}` does not measure the kind {:?}", provider.name(), site.kind.word()));
        }
        let spellings: Vec<Name> = requests.iter().map(|request| request.spelling.clone()).collect();
        provider.probe(&self.place(provider, site, about, &spellings))
    }

    fn record(&mut self, site: &Site, request: &Request, outcome: &Outcome) {
        match request.origin {
            Origin::Selection(index) => merge(&mut self.outcomes.of_selection[index], outcome),
            Origin::Companion => {}
            Origin::Mark => {
                // A graph's mark is honoured by its parts too, which is all that `memory` measures.
                let key = match site.kind.owner() {
                    Some(SiteKind::Sdfg) => (
                        SiteKind::Sdfg,
                        Element { region: site.element.region, ..Element::default() },
                        request.provider,
                    ),
                    _ => (site.kind, site.element, request.provider),
                };
                let members =
                    Vec::from_iter(self.members().iter().map(|own| (own.kind, own.element, request.provider)));
                for key in members.into_iter().chain([key]) {
                    let known = self.outcomes.of_mark.entry(key);
                    known.and_modify(|known| merge(known, outcome)).or_insert_with(|| outcome.clone());
                }
            }
        }
    }
}

fn matches(selection: &Selection, provider: &dyn Provider, site: &Site) -> bool {
    selection.takes_kind(provider, site.kind, site.in_map) && selection.takes_name(&site.name, &site.label)
}

fn mark_applies(mark: &Selection, provider: &dyn Provider, site: &Site) -> bool {
    match (site.kind.owner(), mark.is_plain()) {
        (None, is_plain) => is_plain,
        (Some(_), true) => provider.covers_parts() && provider.suits(site.kind),
        (Some(_), false) => matches(mark, provider, site),
    }
}
