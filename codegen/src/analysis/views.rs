//! Which element of a container an element of a view is.

use super::affine::{Poly, difference};
use super::alias;
use crate::loops::{Buffer, Copy, Element, Expr, Window};

/// The same element in the outermost buffer that it can be traced to, if that is not its own.
pub fn traced(element: &Element) -> Option<Expr> {
    let outer = lifted(element)?;
    let further = if let Expr::Element(own) = &outer { traced(own) } else { None };
    Some(further.unwrap_or(outer))
}

/// Each axis of the view has to be one axis of the box that holds it, from end to end.
fn lifted(Element { buffer, indices }: &Element) -> Option<Expr> {
    let Expr::Element(origin) = buffer.start.addressed()? else { return None };
    let sizes = box_sizes(origin, buffer.corner.as_ref()?).filter(|_| origin.buffer.element == buffer.element)?;
    let (mut moved, mut is_taken) = (origin.indices.clone(), vec![false; sizes.len()]);
    for (at, index) in indices.iter().enumerate().filter(|(_, index)| **index != Expr::Int(0)) {
        let extent = buffer.extents[at].as_ref()?;
        let is_same = |axis: &usize| {
            let pairs = [(&buffer.strides[at], &origin.buffer.strides[*axis]), (extent, &sizes[*axis])];
            !is_taken[*axis] && pairs.iter().all(|(a, b)| difference(a, b) == Some(0))
        };
        let axis = (0..sizes.len()).find(is_same)?;
        (moved[axis], is_taken[axis]) = (moved[axis].clone() + index.clone(), true);
    }
    Some(origin.buffer.at(moved))
}

fn box_sizes(origin: &Element, corner: &[Expr]) -> Option<Vec<Expr>> {
    let size = |(first, last): (&Expr, &Expr)| Poly::of(&(last.clone() - first.clone() + Expr::Int(1))).to_expr();
    (corner.len() == origin.indices.len()).then(|| origin.indices.iter().zip(corner).map(size).collect())
}

/// The same copy with the axes of its destination's container, if it is one stretch that fills a box of that.
pub fn unflattened(copy: &Copy) -> Option<Copy> {
    let Copy { source, destination, .. } = copy;
    let Expr::Element(origin) = destination.pointer.addressed()? else { return None };
    let (extents, strides) = (box_sizes(origin, destination.corner.as_ref()?)?, origin.buffer.strides.clone());
    let shaped =
        |side: &Window| Window { extents: extents.clone(), strides: strides.clone(), ..side.clone() }.squeezed();
    let boxed: Buffer = shaped(destination).buffer();
    let is_stretch = |side: &Window| {
        side.strides == [Expr::Int(1)] && difference(&side.extents[0], &shaped(side).count()) == Some(0)
    };
    (is_stretch(source) && is_stretch(destination) && alias::is_dense(&boxed)).then(|| Copy {
        source: shaped(source),
        destination: shaped(destination),
        ..copy.clone()
    })
}
