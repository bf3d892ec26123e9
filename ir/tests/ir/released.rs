//! A graph that flowprobe 0.1.0 marked, with `instrument -i timer -i memory`, keeps all its marks. Never mark it again.

use flowprobe_ir::{BlockKind, Meta, NodeKind, check, read};

#[test]
fn its_marks_are_all_read() {
    let sdfg = read(include_str!("../released/smooth.sdfg"), &|_| unreachable!()).unwrap();
    let checked = check(sdfg, None).unwrap();
    let mut marked = Vec::new();
    let mut note = |meta: &Meta| marked.extend(meta.marks.iter().map(|mark| format!("{}: {mark}", meta.label)));
    note(&checked.sdfg().meta);
    checked.sdfg().body.for_each_region(&mut |region| {
        for (_, block) in region.graph.nodes() {
            note(&block.meta);
            if let BlockKind::State(state) = &block.kind {
                let nodes = state.graph.nodes().filter(|(_, node)| !matches!(node.kind, NodeKind::Exit(_)));
                nodes.for_each(|(_, node)| note(&node.meta));
            }
        }
    });
    let of_the_graph = ["smooth: Timer", "smooth: timer=*", "smooth: memory=*"];
    let inside = ["for_5: Timer", "MapState: Timer", "MapState: timer=*", "smooth_7: Timer"];
    assert_eq!(marked, [&of_the_graph[..], &inside].concat());
}
