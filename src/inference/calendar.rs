//! Which series and which times there are. Lags count the distinct times, so these must be known first.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::design::Design;
use crate::error::{Error, NAME_BYTES, Result, require_memory, reserve, zeros};
use crate::kernels::{TwoWord, TwoWordVec, Workers};
use crate::label::Label;
use crate::table::{
    Batch, Dictionary, Field, IndexSet, KeyReader, NO_KEY, Name, Provenance, Rows, Table,
    column_label, missing_label,
};

/// Of the rows that count. Without groups, those are one series, which has no name.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Calendar {
    series: IndexSet<Name>,
    /// The rows of each.
    lengths: Vec<u64>,
    /// The bits of each distinct time's two words. They are in order once it is settled.
    times: IndexSet<[u64; 2]>,
    are_dates: bool,
    /// Without times, how each column of dates in X runs in each series.
    courses: BTreeMap<String, Vec<Course>>,
}

/// The steps from each date to the next.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Course {
    ends: Option<[TwoWord; 2]>,
    rises: bool,
    falls: bool,
    repeats: bool,
}

impl Course {
    fn add(&mut self, next: &Self) {
        let Some([start, end]) = next.ends else { return };
        if let Some([_, last]) = self.ends {
            let step = (start - last).hi;
            self.rises |= step > 0.0;
            self.falls |= step < 0.0;
            self.repeats |= step == 0.0;
        }
        self.ends = Some([self.ends.map_or(start, |[first, _]| first), end]);
        self.rises |= next.rises;
        self.falls |= next.falls;
        self.repeats |= next.repeats;
    }

    /// Rows that run backwards in time have the same errors as those that run forwards.
    fn turns(&self) -> bool {
        self.rises && self.falls
    }
}

fn key_of(time: TwoWord) -> [u64; 2] {
    // Adding 0 takes the sign off -0.
    [time.hi, time.lo].map(|word| (word + 0.0).to_bits())
}

fn read_with_gaps(table: &Table, rows: Range<usize>, column: usize) -> TwoWordVec {
    let mut exact = TwoWordVec::zeros(rows.len());
    table.read_column(rows.clone(), column, 0.0, &mut exact.hi);
    table.read_low_words(rows, column, &exact.hi, &mut exact.lo);
    exact
}

/// Numbers in the order of a column's dates. As levels they have ISO 8601 names, whose digits are in that order.
fn read_dates(table: &Table, rows: Range<usize>, column: usize) -> TwoWordVec {
    const TO_THE_SECOND: usize = 14;
    let values = read_with_gaps(table, rows, column);
    let Some(levels) = table.field(column).dictionary() else { return values };
    let in_order = |code: f64| {
        let name = levels.entries[levels.place(code)?].as_deref()?;
        let mut digits =
            name.chars().filter_map(|own| own.to_digit(10)).chain(std::iter::repeat(0));
        let mut number = || {
            digits.by_ref().take(TO_THE_SECOND).fold(0.0, |sum, own| 10.0 * sum + f64::from(own))
        };
        Some(TwoWord::sum_of(number(), number() * 1e-14))
    };
    values.hi.iter().map(|&code| in_order(code).unwrap_or(f64::NAN.into())).collect()
}

/// The keys of some rows' times, unless a row has no weight.
fn read_times(times: &Table, rows: Range<usize>, weights: &[f64]) -> Result<Vec<Option<[u64; 2]>>> {
    let exact = read_with_gaps(times, rows.clone(), 0);
    for (i, row) in rows.enumerate() {
        if !exact.hi[i].is_finite() && weights[i] > 0.0 {
            times.inspect_row("on", row, false)?;
        }
    }

    Ok(exact
        .iter()
        .zip(weights)
        .map(|(time, &weight)| (weight > 0.0).then(|| key_of(time)))
        .collect())
}

/// Numbers a batch's rows by their series, with `NO_KEY` for those of no weight.
pub struct SeriesReader<'a> {
    labels: Option<KeyReader<'a>>,
    /// Of each of its names, among the calendar's.
    places: Vec<u32>,
}

impl SeriesReader<'_> {
    pub fn read(&self, rows: Range<usize>, weights: &[f64]) -> Result<Vec<u32>> {
        let mut keys = match &self.labels {
            Some(labels) => labels.read(rows.clone())?,
            None => vec![0; rows.len()],
        };
        for ((row, key), &weight) in rows.zip(&mut keys).zip(weights) {
            *key = match self.places.get(*key as usize) {
                _ if weight <= 0.0 => NO_KEY,
                Some(&NO_KEY) => return Err(other_rows("some have other groups")),
                Some(&place) => place,
                None => return Err(missing_label("groups", row)),
            };
        }
        Ok(keys)
    }
}

pub fn other_rows(difference: &str) -> Error {
    let reason = format!(
        "X gave other rows when it was read again for the errors ({difference}); make it \
         repeatable, or collect it first"
    );
    Error::unavailable("cov", reason)
}

fn as_key(place: Option<usize>) -> u32 {
    place.and_then(|place| u32::try_from(place).ok()).unwrap_or(NO_KEY)
}

impl Calendar {
    pub fn of(
        batch: &Batch,
        design: &Design,
        rows: &Rows,
        is_whole: bool,
        workers: &Workers,
    ) -> Result<Self> {
        let mut calendar = Self::default();
        if let Some(labels) = batch.groups.first() {
            calendar.series = KeyReader::new(labels)?.names;
        }
        calendar.lengths = vec![0; calendar.series.len().max(1)];
        let reader = calendar.series_reader(batch)?;
        let x = batch.inputs.unwrap_or(&batch.x);
        let has_dates =
            |j: usize| x.fields[j] == Field::Date || x.zones.get(j).is_some_and(Option::is_some);
        let columns = (0..x.fields.len()).filter(|&j| has_dates(j) && batch.times.is_none());
        let columns: Vec<_> = columns.collect();
        require_memory(size_of::<Course>() * calendar.lengths.len() * columns.len())?;
        let mut courses = vec![vec![Course::default(); calendar.lengths.len()]; columns.len()];

        for chunk in design.chunks(0) {
            workers.check()?;
            let weights = design.weights(rows, chunk.clone(), is_whole)?;
            let series = reader.read(chunk.clone(), &weights)?;
            let counted = || {
                series
                    .iter()
                    .map(|&own| own as usize)
                    .enumerate()
                    .filter(|&(i, _)| weights[i] > 0.0)
            };
            counted().for_each(|(_, own)| calendar.lengths[own] += 1);
            if let Some(times) = &batch.times {
                calendar.add_times(
                    read_times(times, chunk.clone(), &weights)?.into_iter().flatten(),
                    chunk.len(),
                )?;
            }
            for (&j, courses) in columns.iter().zip(&mut courses) {
                let dates = read_dates(x, chunk.clone(), j);
                for (i, own) in counted().filter(|&(i, _)| !dates.hi[i].is_nan()) {
                    courses[own]
                        .add(&Course { ends: Some([dates.get(i); 2]), ..Course::default() });
                }
            }
        }
        let label = |j| column_label(j, x.columns(), x.labels.as_deref(), None);
        calendar.courses = columns.into_iter().map(label).zip(courses).collect();
        calendar.are_dates = batch.times.as_ref().is_some_and(|own| own.fields == [Field::Date]);
        Ok(calendar)
    }

    fn add_times(&mut self, keys: impl Iterator<Item = [u64; 2]>, most: usize) -> Result<()> {
        let bytes = 32 * (self.times.len() + most);
        self.times.try_reserve(most).map_err(|_| Error::Memory { bytes })?;
        for key in keys {
            self.times.insert(key);
        }
        Ok(())
    }

    /// Adds the rows that come next.
    pub fn add(&mut self, next: &Self) -> Result<()> {
        require_memory(NAME_BYTES * next.series.len())?;
        let places = next.series.iter().map(|name| self.series.insert_full(name.clone()).0);
        let mut places: Vec<_> = places.collect();
        places.resize(next.lengths.len(), 0);
        let count = self.series.len().max(1);
        self.lengths.resize(count, 0);
        places.iter().zip(&next.lengths).for_each(|(&place, rows)| self.lengths[place] += rows);
        for (label, theirs) in &next.courses {
            let ours = self.courses.entry(label.clone()).or_default();
            reserve(ours, count - ours.len())?;
            ours.resize(count, Course::default());
            places.iter().zip(theirs).for_each(|(&place, course)| ours[place].add(course));
        }
        self.are_dates |= next.are_dates;
        self.add_times(next.times.iter().copied(), next.times.len())
    }

    /// Once all the rows are in, puts the times in order, or sees that the rows themselves are.
    pub fn settled(mut self, workers: &Workers) -> Result<Self> {
        self.check_courses()?;
        require_memory(48 * self.times.len())?;
        workers.opaque(400 * self.times.len(), move || {
            let words = |key: &[u64; 2]| key.map(f64::from_bits);
            self.times
                .sort_unstable_by(|a, b| words(a).partial_cmp(&words(b)).expect("they are finite"));
            self
        })
    }

    /// One column of dates that is in order shows that the rows are. Within groups, a date may well be
    /// constant, as a birthday is.
    fn check_courses(&self) -> Result<()> {
        let is_ordered = |own: &Course| !own.turns() && !own.repeats;
        if self.courses.values().any(|courses| courses.iter().all(is_ordered)) {
            return Ok(());
        }
        for (column, courses) in &self.courses {
            let turns = courses.iter().any(Course::turns);
            let (fault, remedy) = match (self.is_panel(), turns) {
                (true, true) => ("is out of order within a group", ""),
                (true, false) => continue,
                (false, true) => {
                    ("is out of order", ", and for a panel each row's series as groups")
                }
                (false, false) => {
                    ("repeats a date", ", with each row's series as groups or with cov=\"DK\"")
                }
            };
            return Err(Error::Mismatch(format!(
                "cov=\"HAC\" takes the rows to be in time order, but {column} {fault}. Pass each row's \
                 time as on{remedy}. Without a formula, a column that on names is no feature; to \
                 keep it as one, pass its values"
            )));
        }
        Ok(())
    }

    pub fn is_panel(&self) -> bool {
        !self.series.is_empty()
    }

    pub fn has_times(&self) -> bool {
        !self.times.is_empty()
    }

    /// Without times of their own, the rows of each series have their places in it.
    pub fn count_times(&self) -> usize {
        let longest = self.lengths.iter().max().and_then(|&rows| usize::try_from(rows).ok());
        if self.has_times() { self.times.len() } else { longest.unwrap_or(0) }
    }

    pub fn series_reader<'a>(&self, batch: &'a Batch) -> Result<SeriesReader<'a>> {
        let labels = batch.groups.first().map(KeyReader::new).transpose()?;
        let place = |name| as_key(self.series.get_index_of(name));
        let places = labels.as_ref().map_or(vec![0], |own| own.names.iter().map(place).collect());
        Ok(SeriesReader { labels, places })
    }

    /// The places of some rows' times among them all, with `NO_KEY` for the rows of no weight.
    pub fn ranks(&self, times: &Table, rows: Range<usize>, weights: &[f64]) -> Result<Vec<u32>> {
        let rank =
            |key: Option<[u64; 2]>| match key.map(|key| as_key(self.times.get_index_of(&key))) {
                Some(NO_KEY) => Err(other_rows("some have other times")),
                rank => Ok(rank.unwrap_or(NO_KEY)),
            };
        read_times(times, rows, weights)?.into_iter().map(rank).collect()
    }

    /// The same for all of a batch's rows.
    pub fn all_ranks(
        &self,
        times: &Table,
        design: &Design,
        rows: &Rows,
        is_whole: bool,
        workers: &Workers,
    ) -> Result<Vec<f64>> {
        let mut all = zeros(rows.len())?;
        let of_chunk = |chunk: Range<usize>| {
            let weights = design.weights(rows, chunk.clone(), is_whole)?;
            Ok((chunk.start, self.ranks(times, chunk, &weights)?))
        };
        workers.fold(design.chunks(0), of_chunk, |(first, ranks)| {
            all[first..].iter_mut().zip(ranks).for_each(|(rank, own)| *rank = own.into());
        })?;
        Ok(all)
    }

    /// Ranks as labels, so that each time can be a cluster, whose number is its rank.
    pub fn as_labels<'a>(&self, ranks: &'a [f64]) -> Result<Table<'a>> {
        require_memory(NAME_BYTES * self.times.len())?;
        let entries = (0..self.times.len()).map(|rank| Some(rank.to_string().into())).collect();
        let dictionary =
            Dictionary { entries, is_full: true, ..Dictionary::new(Provenance::Unordered) };
        let mut labels = Table::from(ranks);
        labels.fields = vec![Field::Codes(dictionary.into())];
        Ok(labels)
    }

    /// The refusal of a series that has two rows at the time of this rank.
    pub fn repeat(&self, series: u32, rank: u64) -> Error {
        let key = usize::try_from(rank).ok().and_then(|rank| self.times.get_index(rank));
        let time = key.map_or(f64::NAN, |key| f64::from_bits(key[0]));
        let time = if self.are_dates {
            format!("a time on {}", civil_date(time))
        } else {
            format!("the time {time}")
        };
        let (place, remedy) = match self.series.get_index(series as usize) {
            Some(name) => {
                (format!(" within the group {}", Label::Name(name.to_string())), "finer groups")
            }
            None => (String::new(), "each row's series as groups"),
        };
        Error::Mismatch(format!(
            "on repeats {time}{place}, but cov=\"HAC\" needs one row for each time in a series. Pass \
             {remedy}, or use cov=\"DK\", which lets any rows share a time"
        ))
    }
}

/// The date in UTC, so many days after 1970-01-01. Years are counted from March, so leap days come last.
fn civil_date(days: f64) -> String {
    const ERA_DAYS: i64 = 146_097;
    const DAYS_TO_1970: i64 = 719_468;

    #[allow(clippy::cast_possible_truncation)] // It saturates.
    let days = i64::from(days.floor() as i32) + DAYS_TO_1970;
    let in_era = days.rem_euclid(ERA_DAYS);
    let year = (in_era - in_era / 1460 + in_era / 36_524 - in_era / (ERA_DAYS - 1)) / 365;
    let in_year = in_era - (365 * year + year / 4 - year / 100);
    let month = (5 * in_year + 2) / 153;
    let day = in_year - (153 * month + 2) / 5 + 1;
    let year = 400 * days.div_euclid(ERA_DAYS) + year + i64::from(month >= 10);
    format!("{year:04}-{:02}-{day:02}", (month + 2) % 12 + 1)
}

#[cfg(test)]
mod tests {
    #[test]
    fn days_become_the_dates_that_numpy_gives() {
        let dates = [0.0, -0.5, 11_016.9, 11_017.0, -719_162.0].map(super::civil_date);
        assert_eq!(dates, ["1970-01-01", "1969-12-31", "2000-02-29", "2000-03-01", "0001-01-01"]);
    }
}
