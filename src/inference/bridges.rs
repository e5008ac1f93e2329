//! The listed levels that one cluster alone links to the rest, as a single mover does a firm.
//!
//! Two categories' levels are the nodes of a graph, and each row is an edge. Where the graph falls apart
//! without a cluster, raising a part's levels of one category and lowering those of the other moves
//! only that cluster's rows.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::covariance::Covariance;
use crate::error::{Result, require_memory};
use crate::kernels::{DisjointSets, TwoWordVec, chunks};
use crate::state::{LevelSums, owned_pairs};
use crate::table::{IndexSet, NO_KEY};

/// The edges may outnumber the nodes so many times before the graph is contracted.
const EDGES_PER_NODE: usize = 16;
/// A generous bound on an edge's memory, with its copies while the graph is contracted.
const EDGE_BYTES: usize = 64;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Edge {
    cluster: u32,
    ends: [u32; 2],
}

/// For two categories and one way of clusters.
#[derive(Clone, Serialize, Deserialize)]
pub struct Bridges {
    pub way: usize,
    categories: [usize; 2],
    levels: [Range<usize>; 2],
    /// For the first one's levels and then the second's. Levels that no cluster can part share a node,
    /// so most rows of a well-linked table leave no edge.
    nodes: Vec<u32>,
    count: usize,
    edges: Vec<Edge>,
    /// How many of those were left when nodes were last merged.
    edges_left: usize,
}

/// The connected sets of so many nodes.
fn connected(nodes: usize, edges: &[Edge]) -> DisjointSets {
    let mut sets = DisjointSets::new(nodes);
    for edge in edges {
        sets.join(edge.ends[0], edge.ends[1]);
    }
    sets
}

/// For one cluster after another, the fewest of its edges that connect the same nodes.
fn spanning_forests(nodes: usize, edges: &mut [Edge]) -> Vec<Edge> {
    edges.sort_unstable_by_key(|edge| edge.cluster);
    let mut sets = DisjointSets::new(nodes);
    let mut forests = Vec::new();
    for own in edges.chunk_by(|a, b| a.cluster == b.cluster) {
        let start = forests.len();
        forests.extend(own.iter().copied().filter(|edge| sets.join(edge.ends[0], edge.ends[1])));
        sets.reset(forests[start..].iter().flat_map(|edge| edge.ends));
    }
    forests
}

/// The edges that are left once each node has become its set.
fn between(sets: &[u32], edges: impl Iterator<Item = Edge>) -> impl Iterator<Item = Edge> {
    let moved = edges.map(|edge| Edge { ends: edge.ends.map(|end| sets[end as usize]), ..edge });
    moved.filter(|edge| edge.ends[0] != edge.ends[1])
}

/// Numbers anew those of so many nodes that have edges. Returns each node's number or `NO_KEY`, and the count.
fn renumber(nodes: usize, edges: &mut [Edge]) -> (Vec<u32>, usize) {
    let mut places = vec![NO_KEY; nodes];
    let mut count = 0;
    for end in edges.iter_mut().flat_map(|edge| &mut edge.ends) {
        let place = &mut places[*end as usize];
        if *place == NO_KEY {
            *place = count;
            count += 1;
        }
        *end = *place;
    }
    (places, count as usize)
}

/// For each node, the sum over the clusters of a random number for its connected set without that one. So
/// two nodes have the same height only if no cluster can part them.
///
/// The edges are in the order of their clusters. Each half of those is tried with the other half contracted.
fn heights(nodes: usize, edges: &[Edge], random: &mut fastrand::Rng) -> Vec<f64> {
    let clusters = edges.first().zip(edges.last());
    let Some((first, last)) = clusters.filter(|(first, last)| first.cluster < last.cluster) else {
        return (0..nodes).map(|_| random.f64()).collect();
    };
    let middle = first.cluster.midpoint(last.cluster);
    let (early, late) = edges.split_at(edges.partition_point(|edge| edge.cluster <= middle));
    let mut sums = vec![0.0; nodes];
    for (half, other) in [(early, late), (late, early)] {
        let sets = connected(nodes, other);
        let count = sets.count;
        let sets = sets.numbered();
        let mut half: Vec<_> = between(&sets, half.iter().copied()).collect();
        let (places, linked) = renumber(count, &mut half);
        let of_linked = heights(linked, &half, random);
        let height = |place: u32| of_linked.get(place as usize).copied();
        let of_sets: Vec<_> =
            places.into_iter().map(|place| height(place).unwrap_or_else(|| random.f64())).collect();
        for (sum, set) in sums.iter_mut().zip(sets) {
            *sum += of_sets[set as usize];
        }
    }
    sums
}

impl Bridges {
    /// For each way, and each pair of categories with an eliminated one. `may_cross` says for each way which
    /// categories may have a level in several clusters.
    pub fn all(covariance: &Covariance, may_cross: &[Vec<bool>]) -> Vec<Self> {
        let mut all = Vec::new();
        if !covariance.has_listed_levels() {
            return all;
        }
        let levels = &covariance.state().levels;
        let has_eliminated =
            |pair: &[usize; 2]| pair.iter().any(|own| covariance.roles().eliminated.contains(own));
        for (way, may_cross) in may_cross.iter().enumerate() {
            for pair in owned_pairs(&levels.categories).filter(has_eliminated) {
                let new = || Self::new(way, pair, pair.map(|own| &levels.categories[own]));
                match pair.map(|own| may_cross[own]) {
                    [true, true] => all.push(new()),
                    [false, true] => all.push(new().with_nested(0, levels)),
                    [true, false] => all.push(new().with_nested(1, levels)),
                    [false, false] => {}
                }
            }
        }
        all
    }

    fn new(way: usize, categories: [usize; 2], levels: [&Range<usize>; 2]) -> Self {
        let count = levels[0].len() + levels[1].len();
        let levels = levels.map(Range::clone);
        let nodes = (0..NO_KEY).take(count).collect();
        Self { way, categories, levels, nodes, count, edges: Vec::new(), edges_left: 0 }
    }

    /// The levels of one `side` each lie in one cluster, and so have no errors anyway. Each can then share
    /// the node of any one of its partners.
    fn with_nested(mut self, side: usize, all: &LevelSums) -> Self {
        let [owners, partners] = &self.levels;
        let mut has_joined = vec![false; self.count];
        let mut sets = DisjointSets::new(self.count);
        for (first, owner) in owners.clone().enumerate() {
            let linked = all.links.rounded(owner).filter(|(level, _)| partners.contains(level));
            // An owner's first link is enough, where a partner's may come anywhere.
            for (partner, _) in linked.take(if side == 0 { 1 } else { usize::MAX }) {
                let ends = [first, owners.len() + partner - partners.start];
                if !std::mem::replace(&mut has_joined[ends[side]], true) {
                    sets.join(self.nodes[ends[0]], self.nodes[ends[1]]);
                }
            }
        }
        self.merge_nodes(&sets.numbered());
        self
    }

    /// Takes some rows' levels by category, and their clusters.
    pub fn add_rows(&mut self, levels: &[Vec<u32>], clusters: &[u32]) -> Result<()> {
        /// Few rows link small categories for good, and then the rest need not be read.
        const RUN: usize = 128;

        for rows in chunks(clusters.len(), RUN) {
            if self.count == 1 {
                break;
            }
            self.add_edges(self.categories.map(|own| &levels[own][rows.clone()]), &clusters[rows]);
            self.contract_if_full()?;
        }
        Ok(())
    }

    fn add_edges(&mut self, [first, second]: [&[u32]; 2], clusters: &[u32]) {
        let [first_start, second_start] = self.levels.each_ref().map(|levels| levels.start);
        let (of_first, of_second) = self.nodes.split_at(self.levels[0].len());
        for ((&a, &b), &cluster) in first.iter().zip(second).zip(clusters) {
            let a = of_first.get(a as usize - first_start);
            let b = of_second.get(b as usize - second_start);
            // A row with a level that the fit never saw is refused once the pass is over.
            let Some((&a, &b)) = a.zip(b) else { continue };
            if a != b && cluster != NO_KEY {
                self.edges.push(Edge { cluster, ends: [a, b] });
            }
        }
    }

    /// `places` are where the other's clusters stand among ours.
    pub fn add(&mut self, other: &Self, places: &[u32]) -> Result<()> {
        // Each of the other's nodes stands among ours where the last of its levels does.
        let mut as_ours = vec![0; other.count];
        for (&ours, &theirs) in self.nodes.iter().zip(&other.nodes) {
            as_ours[theirs as usize] = ours;
        }
        let edges = other.edges.iter();
        let moved = edges.map(|&edge| Edge { cluster: places[edge.cluster as usize], ..edge });
        self.edges.extend(between(&as_ours, moved));
        let mut sets = DisjointSets::new(self.count);
        for (&ours, &theirs) in self.nodes.iter().zip(&other.nodes) {
            sets.join(ours, as_ours[theirs as usize]);
        }
        self.merge_nodes(&sets.numbered());
        self.contract_if_full()
    }

    fn merge_nodes(&mut self, sets: &[u32]) {
        for node in &mut self.nodes {
            *node = sets[*node as usize];
        }
        self.count = sets.iter().max().map_or(0, |&last| last as usize + 1);
        self.edges = between(sets, self.edges.iter().copied()).collect();
    }

    #[allow(clippy::cast_possible_truncation)] // Listed levels are few.
    fn contract_if_full(&mut self) -> Result<()> {
        if self.edges.len() <= EDGES_PER_NODE * self.count + 2 * self.edges_left {
            return Ok(());
        }
        require_memory(EDGE_BYTES * self.edges.len())?;
        self.edges = spanning_forests(self.count, &mut self.edges);
        // Rows that mostly repeat what is known are worth no search.
        if self.edges.len() > self.edges_left + self.edges_left / 4 {
            let heights = heights(self.count, &self.edges, &mut fastrand::Rng::with_seed(0));
            let mut seen = IndexSet::default();
            let set_of = |height: f64| seen.insert_full(height.to_bits()).0 as u32;
            self.merge_nodes(&heights.into_iter().map(set_of).collect::<Vec<_>>());
            self.edges = spanning_forests(self.count, &mut self.edges);
            self.edges_left = self.edges.len();
        }
        Ok(())
    }

    /// One random blend of all the moves that change the rows of one cluster alone, among so many levels.
    pub fn into_effects(mut self, count: usize) -> TwoWordVec {
        let edges = spanning_forests(self.count, &mut self.edges);
        let heights = heights(self.count, &edges, &mut fastrand::Rng::with_seed(0));
        let sets = connected(self.count, &edges).numbered();
        // Moving a whole set changes no row at all, so each is measured from its first node.
        let mut origins = Vec::new();
        for (&set, &height) in sets.iter().zip(&heights) {
            origins.extend((set as usize == origins.len()).then_some(height));
        }
        let [raised, lowered] = self.levels.clone();
        let signs = raised.map(|level| (level, 1.0)).chain(lowered.map(|level| (level, -1.0)));
        let mut effects = TwoWordVec::zeros(count);
        for ((level, sign), node) in signs.zip(self.nodes.iter().map(|&node| node as usize)) {
            effects.hi[level] = sign * (heights[node] - origins[sets[node] as usize]);
        }
        effects
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEVELS: [Range<usize>; 2] = [0..30, 30..50];

    /// The first level of each level's connected set, by relaxation.
    fn firsts(rows: impl Iterator<Item = [u32; 3]> + Clone) -> Vec<usize> {
        let mut firsts: Vec<_> = (0..LEVELS[1].end).collect();
        for _ in 0..LEVELS[1].end {
            for [a, b, _] in rows.clone().map(|row| row.map(|own| own as usize)) {
                firsts[a] = firsts[a].min(firsts[b]);
                firsts[b] = firsts[a];
            }
        }
        firsts
    }

    fn of_rows(rows: &[[u32; 3]]) -> Bridges {
        let column = |j: usize| rows.iter().map(|row| row[j]).collect::<Vec<_>>();
        let mut bridges = Bridges::new(0, [0, 1], LEVELS.each_ref());
        bridges.add_rows(&[column(0), column(1)], &column(2)).unwrap();
        bridges
    }

    #[test]
    fn two_levels_move_apart_only_if_some_cluster_can_part_them() {
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            let clusters = random.u32(2..12);
            // Most rows stay within one of ten blocks, and so the graph is contracted.
            let row = |_| {
                let a = random.u32(..30);
                let block = if random.f64() < 0.01 { random.u32(..10) } else { a % 10 };
                [a, 30 + 2 * block + random.u32(..2), random.u32(..clusters)]
            };
            let rows: Vec<_> = (0..2000).map(row).collect();
            let mut bridges = of_rows(&rows[..1000]);
            bridges.add(&of_rows(&rows[1000..]), &(0..clusters).collect::<Vec<_>>()).unwrap();
            assert!(bridges.count < LEVELS[1].end);
            let effects = bridges.into_effects(LEVELS[1].end).hi;
            let height =
                |level| if LEVELS[0].contains(&level) { 1.0 } else { -1.0 } * effects[level];

            let without =
                |cluster| firsts(rows.iter().copied().filter(move |row| row[2] != cluster));
            let whole = without(NO_KEY);
            let without: Vec<_> = (0..clusters).map(without).collect();
            for b in 0..whole.len() {
                for a in (0..b).filter(|&a| whole[a] == whole[b]) {
                    let can_part = without.iter().any(|own| own[a] != own[b]);
                    assert_eq!((height(a) - height(b)).abs() > 0.0, can_part, "{seed}: {a}, {b}");
                }
            }
        }
    }
}
