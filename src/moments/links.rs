//! The weight that two levels of different categories share. Only the pairs that occur are kept.

use std::ops::Range;

use crate::error::{Result, reserve, zeros};
use crate::kernels::TwoWord;

/// Levels are numbered as the state's columns. Each pair is listed once, under its owner.
#[derive(Clone, Debug, PartialEq)]
pub struct Links {
    starts: Vec<usize>,
    links: Vec<Link>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Link {
    pub partner: usize,
    pub weight: TwoWord,
}

/// Whether the first category owns the links between the two. It is the one with more levels,
/// which is the one that a solve eliminates.
pub fn owns(ours: &Range<usize>, theirs: &Range<usize>) -> bool {
    (ours.len(), theirs.start) > (theirs.len(), ours.start)
}

impl Links {
    /// Sorts links under their owners, and adds up the repeats.
    pub fn new(width: usize, all: impl Iterator<Item = (usize, Link)> + Clone) -> Result<Self> {
        // In a panel most rows repeat their owner's first link, and so need no room of their own.
        let (mut firsts, mut starts) = (Vec::new(), zeros::<usize>(width + 1)?);
        reserve(&mut firsts, width)?;
        firsts.resize(width, Link { partner: usize::MAX, ..Link::default() });
        all.clone().for_each(|(owner, link)| match &mut firsts[owner] {
            first if first.partner == link.partner => first.weight += link.weight,
            first if first.partner == usize::MAX => {
                *first = link;
                starts[owner + 1] += 1;
            }
            _ => starts[owner + 1] += 1,
        });
        let (count, mut links) = (starts.iter().sum(), Vec::new());
        reserve(&mut links, count)?;
        links.resize(count, Link::default());
        let mut next = 0;
        for (cursor, &first) in starts[1..].iter_mut().zip(&firsts).filter(|_| count > 0) {
            let own = std::mem::replace(cursor, next);
            if own > 0 {
                (links[next], *cursor) = (first, next + 1);
            }
            next += own;
        }
        all.filter(|(owner, link)| link.partner != firsts[*owner].partner).for_each(
            |(owner, link)| {
                links[starts[owner + 1]] = link;
                starts[owner + 1] += 1;
            },
        );
        let mut sorted = Self { starts, links };
        sorted.add_repeats()?;
        Ok(sorted)
    }

    fn add_repeats(&mut self) -> Result<()> {
        let Self { starts, links } = self;
        // One past where each partner was last written.
        let (mut ends, mut read, mut kept) = (zeros::<usize>(starts.len())?, 0, 0);
        for end in &mut starts[1..] {
            let first = kept;
            for at in read..*end {
                let link = links[at];
                if ends[link.partner] > first {
                    links[ends[link.partner] - 1].weight += link.weight;
                } else {
                    (links[kept], ends[link.partner], kept) = (link, kept + 1, kept + 1);
                }
            }
            read = std::mem::replace(end, kept);
        }
        links.truncate(kept);
        links.shrink_to_fit();
        Ok(())
    }

    #[inline(always)]
    pub fn of(&self, owner: usize) -> &[Link] {
        &self.links[self.starts[owner]..self.starts[owner + 1]]
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, Link)> + Clone {
        let owners = 0..self.starts.len() - 1;
        owners.flat_map(|owner| self.of(owner).iter().map(move |&link| (owner, link)))
    }

    pub fn len(&self) -> usize {
        self.links.len()
    }
}
