//! The names of a connection's prepared statements. Those unused for longest make room.

use super::reading::Reading;

/// As many as the drivers of PostgreSQL keep by default. A full table takes under 100 KB.
const MAX_STATEMENTS: usize = 256;

/// The latest used is last.
#[derive(Default)]
pub struct Statements(Vec<(u64, Reading)>);

impl Statements {
    pub fn insert(&mut self, id: u64, statement: Reading) {
        self.remove(id);
        if self.0.len() == MAX_STATEMENTS {
            self.0.remove(0);
        }
        self.0.push((id, statement));
    }

    pub fn get(&mut self, id: u64) -> Option<Reading> {
        let at = self.0.iter().rposition(|(other, _)| *other == id)?;
        self.0[at..].rotate_left(1);
        self.0.last().map(|(_, statement)| statement.clone())
    }

    pub fn remove(&mut self, id: u64) {
        self.0.retain(|(other, _)| *other != id);
    }
}
