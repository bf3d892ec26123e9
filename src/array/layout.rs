//! Moves elements between row-major order and any strided layout.

/// Where an array's elements lie in a buffer, counted in elements.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
}

impl Layout {
    /// The dense layout in which the first index runs fastest.
    pub fn fortran(shape: &[usize]) -> Self {
        let strides =
            shape.iter().scan(1_usize, |next, &extent| Some(std::mem::replace(next, next.saturating_mul(extent))));
        Self { shape: shape.to_vec(), strides: strides.collect() }
    }

    /// The length of the smallest buffer that holds every element, unless that overflows.
    pub fn span(&self) -> Option<usize> {
        if self.shape.contains(&0) {
            return Some(0);
        }
        let reach =
            |end: usize, (extent, stride): (&usize, &usize)| end.checked_add((extent - 1).checked_mul(*stride)?);
        self.shape.iter().zip(&self.strides).try_fold(1, reach)
    }

    /// Whether a buffer of `bytes` holds just the elements, which have `size` bytes each, in row-major order.
    fn is_dense(&self, size: usize, bytes: usize) -> bool {
        self.run().0 == 0 && self.span().and_then(|span| span.checked_mul(size)) == Some(bytes)
    }

    /// The number of outer dimensions, within which elements are neighbours, and how many those are.
    fn run(&self) -> (usize, usize) {
        let (mut outer, mut length) = (self.shape.len(), 1_usize);
        while outer > 0 && (self.strides[outer - 1] == length || self.shape[outer - 1] == 1) {
            outer -= 1;
            length = length.saturating_mul(self.shape[outer]);
        }
        (outer, length)
    }

    /// The zeroed `buffer` with the row-major `dense`, whose elements have `size` bytes, laid out in it.
    pub fn scatter(&self, size: usize, dense: Vec<u8>, mut buffer: Vec<u8>) -> Vec<u8> {
        if self.is_dense(size, buffer.len()) {
            return dense;
        }
        let mut rest = dense.as_slice();
        self.for_each_run(|at, length| {
            let (run, tail) = rest.split_at(length * size);
            buffer[at * size..][..run.len()].copy_from_slice(run);
            rest = tail;
        });
        buffer
    }

    /// The elements in `buffer`, which have `size` bytes each, in row-major order.
    pub fn gather(&self, size: usize, buffer: Vec<u8>) -> Vec<u8> {
        if self.is_dense(size, buffer.len()) {
            return buffer;
        }
        let mut dense = Vec::with_capacity(buffer.len());
        self.for_each_run(|at, length| dense.extend_from_slice(&buffer[at * size..][..length * size]));
        dense
    }

    /// Visits, in row-major order, the start and length of each stretch of neighbouring elements.
    fn for_each_run(&self, mut visit: impl FnMut(usize, usize)) {
        if self.shape.contains(&0) {
            return;
        }
        let (outer, length) = self.run();
        let (mut index, mut at) = (vec![0; outer], 0);
        loop {
            visit(at, length);
            let Some(axis) = (0..outer).rfind(|&axis| index[axis] + 1 < self.shape[axis]) else { return };
            for (position, stride) in index.iter_mut().zip(&self.strides).skip(axis + 1) {
                at -= std::mem::take(position) * stride;
            }
            index[axis] += 1;
            at += self.strides[axis];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scattered(layout: &Layout) -> Vec<u8> {
        let dense: Vec<u8> = (1..=layout.shape.iter().product::<usize>() as u8).collect();
        let buffer = layout.scatter(1, dense.clone(), vec![0; layout.span().unwrap()]);
        assert_eq!(layout.gather(1, buffer.clone()), dense);
        buffer
    }

    #[test]
    fn elements_land_where_the_strides_say() {
        assert_eq!(scattered(&Layout::fortran(&[2, 3])), [1, 4, 2, 5, 3, 6]);
        assert_eq!(scattered(&Layout::fortran(&[2, 2, 2])), [1, 5, 3, 7, 2, 6, 4, 8]);
        assert_eq!(scattered(&Layout { shape: vec![2, 2], strides: vec![3, 1] }), [1, 2, 0, 3, 4]);
        assert_eq!(scattered(&Layout::fortran(&[])), [1]);
        assert_eq!(scattered(&Layout::fortran(&[3, 0])), [0; 0]);
    }
}
