//! Labels that differ, but have one name: 1 and "1", or 0.1 and the float32 nearest to it.
//!
//! Apart, such labels are one level, since readers choose a type for each chunk. Side by side in
//! one column they are two, and one of them takes a longer name.

use foldhash::{HashMap, HashSet};

use super::fields::AS_TEXT;
use super::{Dictionary, Form, Levels, Name, level_of};
use crate::error::{Error, Result};

impl Form {
    fn longer_name(self, name: &str) -> Option<Name> {
        match self {
            Self::Text => Some(format!("{name}{AS_TEXT}").into()),
            Self::Single => Some(format!("{:?}", f64::from(name.parse::<f32>().ok()?)).into()),
            Self::Plain | Self::Long | Self::Coarse => None,
        }
    }

    /// The name that files before version 3 have for it, if that is another.
    fn rounded_name(self, name: &str) -> Option<Name> {
        match self {
            Self::Long => {
                let count = name.strip_suffix(" days");
                let unit = if count.is_some() { " days" } else { "" };
                Some((level_of(count.unwrap_or(name).parse().ok()?)? + unit).into())
            }
            Self::Text => {
                let (start, rest) = name.split_once('\u{fffd}')?;
                let is_surrogate =
                    |code: &str| matches!(u16::from_str_radix(code, 16), Ok(0xd800..0xe000));
                let lossy = |part: &str| match part.split_at_checked(4) {
                    Some((code, after)) if is_surrogate(code) => {
                        format!("\u{fffd}\u{fffd}\u{fffd}{after}")
                    }
                    _ => format!("\u{fffd}{part}"),
                };
                Some(
                    std::iter::once(start.into())
                        .chain(rest.split('\u{fffd}').map(lossy))
                        .collect::<String>()
                        .into(),
                )
            }
            Self::Plain | Self::Single | Self::Coarse => None,
        }
    }
}

impl Dictionary {
    /// Gives the longer name to each entry whose name one of another form has too.
    pub fn separate_namesakes(&mut self) -> Result<()> {
        if self.forms.iter().all(|form| *form == self.forms[0]) {
            return Ok(());
        }
        let mut first_forms = HashMap::default();
        let mut shared = HashSet::default();
        for (entry, form) in self.entries.iter().zip(&self.forms) {
            let Some(name) = entry else { continue };
            if *first_forms.entry(name).or_insert(form) != form {
                shared.insert(name.clone());
            }
        }
        let is_taken =
            |name: &&Name| name.strip_suffix(AS_TEXT).is_some_and(|own| shared.contains(own));
        if let Some(taken) = self.named(Form::Text).find(is_taken) {
            let text = &taken[..taken.len() - AS_TEXT.len()];
            return Err(Error::Mismatch(format!(
                "a column of labels holds {taken:?}, which is also the name that the text {text:?} gets \
                 beside the value {text}; tell them apart, as .map(repr) does in pandas"
            )));
        }
        let exact: HashSet<_> =
            self.named(Form::Plain).filter(|name| shared.contains(*name)).cloned().collect();
        for (entry, form) in self.entries.iter_mut().zip(&self.forms) {
            let rivals = if *form == Form::Text { &shared } else { &exact };
            let name = entry.as_ref().filter(|name| rivals.contains(*name));
            if let Some(longer) = name.and_then(|name| form.longer_name(name)) {
                *entry = Some(longer);
            }
        }
        Ok(())
    }

    /// Refuses a float that some other of the `levels` rounds to, since it may have been that one.
    pub fn check_floats(&self, levels: &Levels, owner: impl Fn() -> String) -> Result<()> {
        let floats: HashSet<_> = self.named(Form::Coarse).map(Name::as_str).collect();
        if floats.is_empty() {
            return Ok(());
        }
        for level in levels.names() {
            let rounded = level.parse().ok().and_then(level_of);
            if let Some(float) = rounded.filter(|own| own != level && floats.contains(&**own)) {
                return Err(Error::Mismatch(format!(
                    "{} holds the float {float}, which may be the level {level} rounded. Pass such \
                     labels as integers: for a row of a pandas frame, use .iloc[[i]] and not .iloc[i]",
                    owner()
                )));
            }
        }
        Ok(())
    }

    fn named(&self, form: Form) -> impl Iterator<Item = &Name> {
        let entries = self.entries.iter().zip(&self.forms);
        entries.filter_map(move |(entry, own)| entry.as_ref().filter(|_| *own == form))
    }

    /// For rows to predict: an entry that is no level becomes the one that it would be in a row by itself,
    /// and a flag and its number stand for each other. `None` if that changes nothing.
    pub fn taken_for(&self, levels: &Levels) -> Option<Self> {
        const FLAGS: [[&str; 2]; 4] =
            [["True", "1"], ["False", "0"], ["1", "True"], ["0", "False"]];
        let mut find = levels.finder();
        let has_flags =
            (self.has_flags && levels.has_numbers) || (self.has_numbers && levels.has_flags);
        let mut renamed: Option<Self> = None;
        for (place, name) in
            self.entries.iter().enumerate().filter_map(|(j, own)| Some((j, own.as_deref()?)))
        {
            let of_flag = || FLAGS.iter().find(|own| has_flags && own[0] == name).map(|own| own[1]);
            let other = name.strip_suffix(AS_TEXT).or_else(of_flag);
            if let Some(other) = other.filter(|other| find(name).is_none() && find(other).is_some())
            {
                renamed.get_or_insert_with(|| Self { is_sorted: false, ..self.clone() }).entries
                    [place] = Some(other.into());
            }
        }
        renamed
    }

    /// With the names that `levels` have for its entries, unless those are its own.
    pub fn named_as_in(&self, levels: &Levels) -> Option<Self> {
        let mut find = levels.finder();
        let mut renamed: Option<Self> = None;
        for (place, (entry, form)) in self.entries.iter().zip(&self.forms).enumerate() {
            let Some(name) = entry else { continue };
            let may_be_longer = *form != Form::Text || levels.has_longer_text();
            let longer = may_be_longer.then(|| form.longer_name(name)).flatten();
            let rounded = levels.are_rounded.then(|| form.rounded_name(name)).flatten();
            let rounded = rounded.filter(|_| find(name).is_none());
            if let Some(known) = longer.into_iter().chain(rounded).find(|own| find(own).is_some()) {
                renamed.get_or_insert_with(|| self.clone()).entries[place] = Some(known);
            }
        }
        if let Some(own) = &mut renamed {
            own.is_sorted = false;
            own.order = self.order.renamed(&self.entries, &own.entries);
        }
        renamed
    }
}

impl Levels {
    /// A name that is surely text in `other`, where here it stands for a value of another type.
    pub fn misread_text<'a>(&'a self, other: &Self) -> Option<&'a str> {
        if other.has_numbers || other.has_flags || !self.has_longer_text() {
            return None;
        }
        let mut find = other.finder();
        self.names().iter().find_map(|longer| {
            longer
                .strip_suffix(AS_TEXT)
                .filter(|name| find(name).is_some() && find(longer).is_none())
        })
    }
}
