//! Whether the values that have been seen are all the same.

#[derive(Default)]
pub enum Variety<T> {
    #[default]
    None,
    One(T),
    Several,
}

impl<T: Clone + PartialEq> Variety<T> {
    pub fn add(&mut self, value: Option<&T>) {
        match (&*self, value) {
            (Self::None, Some(value)) => *self = Self::One(value.clone()),
            (Self::One(first), Some(value)) if first != value => *self = Self::Several,
            _ => {}
        }
    }

    pub fn join(&mut self, other: &Self) {
        match other {
            Self::None => {}
            Self::One(value) => self.add(Some(value)),
            Self::Several => *self = Self::Several,
        }
    }

    pub fn is_several(&self) -> bool {
        matches!(self, Self::Several)
    }
}
