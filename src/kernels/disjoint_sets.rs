//! Union-find, with path halving.

pub struct DisjointSets {
    parents: Vec<u32>,
    pub count: usize,
}

impl DisjointSets {
    /// Each of so many members by itself.
    pub fn new(count: usize) -> Self {
        Self { parents: (0..u32::MAX).take(count).collect(), count }
    }

    fn root(&mut self, mut at: u32) -> u32 {
        while self.parents[at as usize] != at {
            let grandparent = self.parents[self.parents[at as usize] as usize];
            self.parents[at as usize] = grandparent;
            at = grandparent;
        }
        at
    }

    /// Says whether they were apart.
    #[inline]
    pub fn join(&mut self, a: u32, b: u32) -> bool {
        if self.parents[a as usize] == self.parents[b as usize] {
            return false;
        }
        let [a, b] = [self.root(a), self.root(b)];
        self.count -= usize::from(a != b);
        self.parents[a.max(b) as usize] = a.min(b);
        a != b
    }

    /// Undoes every join, given the members that took part in one.
    pub fn reset(&mut self, joined: impl Iterator<Item = u32>) {
        joined.for_each(|member| self.parents[member as usize] = member);
        self.count = self.parents.len();
    }

    /// Each member's set. They are numbered in the order of their first members.
    pub fn numbered(self) -> Vec<u32> {
        let mut sets = self.parents;
        let mut numbered = 0;
        // A parent comes before its children, so it already has its number.
        for member in 0..sets.len() {
            let parent = sets[member] as usize;
            sets[member] = if parent == member { numbered } else { sets[parent] };
            numbered += u32::from(parent == member);
        }
        sets
    }
}
