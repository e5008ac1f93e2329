//! What a model keeps for its report: the census, and the sums behind robust errors.

use super::{Floats, header, require};
use crate::data::Gaps;
use crate::error::Result;
use crate::kernels::Triangle;
use crate::model::census::Census;
use crate::model::inference::Meat;

impl From<Census> for header::Census {
    fn from(live: Census) -> Self {
        let Census { dropped, log_weights, has_idle_groups, traced, gaps } = live;
        Self { dropped, log_weights, has_idle_groups, traced, gaps: gaps.0 }
    }
}

impl From<header::Census> for Census {
    fn from(saved: header::Census) -> Self {
        let header::Census { dropped, log_weights, has_idle_groups, traced, gaps } = saved;
        Self { dropped, log_weights, has_idle_groups, traced, gaps: Gaps(gaps) }
    }
}

impl From<&Meat> for header::Meat {
    fn from(meat: &Meat) -> Self {
        let (lone, confined) = (meat.lone.clone(), meat.confined.clone());
        Self { clusters: meat.clusters.clone(), parameters: meat.parameters, lone, confined }
    }
}

pub fn floats(meat: &Meat) -> impl Iterator<Item = f64> + Clone {
    meat.products.iter().flat_map(|products| &products.values).flat_map(|sum| [sum.hi, sum.lo])
}

/// For so many coefficients that are not absorbed, and targets.
pub fn read(
    saved: header::Meat,
    (width, targets): (usize, usize),
    floats: &mut Floats,
) -> Result<Meat> {
    let mut directions = saved.lone.iter().chain(&saved.confined).flatten();
    require(directions.all(|&(j, _)| j <= width) && saved.clusters.len() <= 2, "its errors")?;
    let mut meat = Meat::new(saved.parameters, saved.lone);
    (meat.clusters, meat.confined) = (saved.clusters, saved.confined);
    for _ in 0..targets {
        let values = floats.take_two_words(Triangle::entries(width + 1, width + 1))?;
        let mut products = Triangle::zeros(width + 1, width + 1);
        products.values = values;
        meat.products.push(products);
    }
    Ok(meat)
}
