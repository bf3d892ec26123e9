//! Turns a row of the table of sites into what providers see.

use super::Speller;
use crate::loops::{Detail, Remark, SiteId, Window};
use crate::site::{SiteKind, Traits};
use crate::tree::{self, MpiCall, Site, SiteData};

/// With the remarks of the passes.
fn traits(site: &crate::loops::Site) -> Traits {
    let told = |remark: &Remark| match remark.subject.as_str() {
        "" => format!("{}: {}", remark.pass, remark.text),
        subject => format!("{}: {} ({subject})", remark.pass, remark.text),
    };
    Traits { remarks: site.remarks.iter().map(told).collect(), ..site.traits.clone() }
}

impl Speller<'_> {
    pub(super) fn site(&mut self, id: SiteId, body: Vec<tree::Stmt>) -> tree::Stmt {
        let own = &self.sites[id];
        if !self.is_measured {
            let is_told = !body.is_empty() && !matches!(own.detail, Detail::PerThread);
            let comment =
                is_told.then(|| tree::site_comment(own.kind, &own.meta.label, own.meta.source.as_ref())).flatten();
            return tree::Stmt::Block(comment.map(tree::Stmt::Comment).into_iter().chain(body).collect());
        }
        let mut site = Site::new(own.kind, own.name(), &own.meta, own.graph.clone(), own.element);
        site.id = Some(self.annexes.len() as u32);
        self.annexes.push((own.nesting, traits(own)));
        (site.context, site.in_map, site.writes) = (own.context, own.in_map, own.writes.clone());
        site.ending =
            matches!(own.kind, SiteKind::Alloc | SiteKind::Init) && matches!(own.prefix, "dealloc_" | "exit_");
        site.stream = own.stream.as_ref().map(|stream| self.expr(stream));
        site.work = own.work.as_ref().map(|work| self.work(work));
        match &own.detail {
            Detail::None | Detail::Library(_) | Detail::Columns(_) => {}
            Detail::PerThread => site.per_thread = true,
            Detail::State { nosync, symbols } => {
                site.nosync = *nosync;
                if let Some(marked) = symbols {
                    site.symbol_mark = Some(marked.mark.clone());
                    site.condition = marked.condition.as_ref().map(|condition| self.expr(condition));
                    site.symbols = marked
                        .symbols
                        .iter()
                        .map(|(name, ty, value)| (name.clone(), ty.clone(), self.expr(value)))
                        .collect();
                }
            }
            Detail::Data { data, condition } => {
                site.data = data
                    .iter()
                    .map(|(name, window)| SiteData { name: name.clone(), window: self.window(window) })
                    .collect();
                site.condition = condition.as_ref().map(|condition| self.expr(condition));
            }
            Detail::Call(sizes) => {
                site.symbols =
                    sizes.iter().map(|(name, value)| (name.clone(), value.ty().clone(), self.expr(value))).collect();
            }
            Detail::Mpi { bytes, collective, peer, .. } => {
                site.symbols.extend(peer.as_ref().map(|peer| ("peer".into(), peer.ty().clone(), self.expr(peer))));
                let [bytes, collective] = [bytes, collective].map(|part| part.as_ref().map(|part| self.expr(part)));
                site.mpi = Some(MpiCall { bytes, collective });
            }
        }
        tree::Stmt::site(site, body)
    }

    fn window(&mut self, Window { pointer, dtype, storage, extents, strides, .. }: &Window) -> tree::Window {
        let (extents, strides) = (self.all(extents), self.all(strides));
        tree::Window { pointer: self.expr(pointer), dtype: dtype.clone(), storage: storage.clone(), extents, strides }
    }
}
