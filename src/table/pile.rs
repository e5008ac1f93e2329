//! A stack that never changes. A taller one shares it, so that adding an item costs only that item.

use std::sync::Arc;

#[derive(Debug)]
pub struct Pile<T>(Option<Arc<(T, Pile<T>)>>);

impl<T> Pile<T> {
    pub const EMPTY: Self = Self(None);

    #[must_use]
    pub fn with(&self, item: T) -> Self {
        Self(Some(Arc::new((item, self.clone()))))
    }

    /// From the bottom.
    pub fn items(&self) -> Vec<&T> {
        let nodes = std::iter::successors(self.0.as_deref(), |(_, below)| below.0.as_deref());
        let mut items: Vec<_> = nodes.map(|(item, _)| item).collect();
        items.reverse();
        items
    }
}

impl<T> Clone for Pile<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// In a loop, since a tall pile would overflow the stack if each item dropped the next.
impl<T> Drop for Pile<T> {
    fn drop(&mut self) {
        while let Some((_, mut below)) = self.0.take().and_then(Arc::into_inner) {
            self.0 = below.0.take();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tall_pile_drops_only_what_no_other_shares() {
        let short = Pile::EMPTY.with(1).with(2);
        drop((0..1_000_000).fold(short.clone(), |pile, item| pile.with(item)));
        assert_eq!(short.items(), [&1, &2]);
    }
}
