//! The meaning of one cell. Where a spreadsheet's spelling could mean two things, neither is guessed.

use std::borrow::Cow;
use std::str::FromStr;

use crate::domain::{Invalid, ItemId, Timestamp};

const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
/// These group thousands and never mark decimals.
const GROUP_MARKS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// Puts an apostrophe before a text that a spreadsheet would run as a formula, or an import would tidy.
pub fn guard(text: &str) -> Cow<'_, str> {
    if needs_guard(text) { format!("'{text}").into() } else { text.into() }
}

/// The same for a file that is never imported, and so only has formulas to fear.
pub fn guard_formula(text: &str) -> Cow<'_, str> {
    if text.trim_start().starts_with(FORMULA_STARTS) { format!("'{text}").into() } else { text.into() }
}

/// Looks past apostrophes, so that a text which begins as a guarded one does is guarded in turn.
fn needs_guard(text: &str) -> bool {
    let text = text.trim_start_matches('\'');
    let is_formula = text.starts_with(FORMULA_STARTS);
    let would_be_tidied = text.trim() != text || text.contains('\r');
    let would_be_refused = is_scientific(text) || is_total(text);
    is_formula || would_be_tidied || would_be_refused
}

/// How Excel saves a long number such as a barcode, with its last digits gone: 4.00638E+12.
fn is_scientific(text: &str) -> bool {
    let digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let Some((number, power)) = text.split_once("E+") else { return false };
    let Some((whole, fraction)) = number.split_once(['.', ',']) else { return false };
    whole.len() == 1 && [whole, fraction, power].into_iter().all(digits)
}

fn is_total(text: &str) -> bool {
    let label = text.trim().trim_end_matches(':');
    ["total", "totals", "subtotal", "grand total", "sum", "summe", "gesamt"]
        .iter()
        .any(|word| label.eq_ignore_ascii_case(word))
}

pub fn id(cell: &str) -> Result<ItemId, Invalid> {
    if is_total(cell) {
        return Err(Invalid::new(
            "looks like a row of totals; remove it or, if it is an item, put an apostrophe before it",
        ));
    }
    text(cell)?.ok_or_else(|| Invalid::new("is blank"))
}

/// `None` for a blank cell.
pub fn text<T: FromStr<Err = Invalid>>(cell: &str) -> Result<Option<T>, Invalid> {
    if let Some(literal) = cell.strip_prefix('\'').filter(|literal| needs_guard(literal)) {
        return literal.parse().map(Some);
    }
    if cell.starts_with(' ') && cell.trim_start().starts_with('"') {
        return Err(Invalid::new("has a space before its opening quote, so the quotes do not count; remove the space"));
    }
    if is_scientific(cell.trim()) {
        return Err(Invalid::new(
            "is a number that a spreadsheet has rounded; format the column as text and enter it again",
        ));
    }
    filled(cell).map(|text| text.replace("\r\n", "\n").replace('\r', "\n").parse()).transpose()
}

fn filled(cell: &str) -> Option<&str> {
    let text = cell.trim();
    if text.is_empty() { None } else { Some(text) }
}

pub fn whole_number<T: TryFrom<i64, Error = Invalid>>(cell: &str) -> Result<Option<T>, Invalid> {
    filled(cell).map(|text| parse_whole(text)?.try_into()).transpose()
}

/// `19.00` might be 19 or 1900 minor units.
pub fn minor_units<T: TryFrom<i64, Error = Invalid>>(cell: &str) -> Result<Option<T>, Invalid> {
    if cell.trim().rsplit_once(['.', ',']).is_some_and(|(_, decimals)| decimals.len() != 3) {
        return Err(Invalid::new("has decimals, but a price is in minor units; write 19.99 as 1999"));
    }
    whole_number(cell)
}

fn parse_whole(text: &str) -> Result<i64, Invalid> {
    let not_whole = || Invalid::new("must be a whole number, in digits");
    // Decimals that are all zero are dropped. Three digits may be a group of thousands.
    let whole = match text.rsplit_once(['.', ',']) {
        Some((whole, decimals)) if decimals.len() != 3 && decimals.bytes().all(|byte| byte == b'0') => whole,
        _ => text,
    };
    let groups: Vec<_> = whole.split(|mark| mark == '.' || mark == ',' || GROUP_MARKS.contains(&mark)).collect();
    if let [first, rest @ ..] = &groups[..]
        && !rest.is_empty()
    {
        let is_mixed = whole.contains('.') && whole.contains(',');
        let is_in_thousands = (1..=3).contains(&first.len()) && rest.iter().all(|group| group.len() == 3);
        if is_mixed || !is_in_thousands {
            return Err(not_whole());
        }
        if whole == text && text.matches(['.', ',']).count() == 1 {
            return Err(Invalid::new(
                "is ambiguous, since the mark may stand for thousands or for decimals; write digits only",
            ));
        }
    }
    groups.concat().parse().map_err(|_| not_whole())
}

pub fn time(cell: &str) -> Result<Option<Timestamp>, Invalid> {
    let parse = |text: &str| {
        text.replace(" UTC", "Z").parse().map_err(|reason| {
            Invalid(format!("is ambiguous, as it does not fix the day, the hour and the time zone; it {reason}"))
        })
    };
    filled(cell).map(parse).transpose()
}

/// Blank is false. Spreadsheets write TRUE and FALSE in their user's language.
pub fn flag(cell: &str) -> Result<bool, Invalid> {
    match &*cell.trim().to_lowercase() {
        "true" | "yes" | "y" | "1" | "wahr" | "vrai" | "verdadero" | "vero" | "waar" | "verdadeiro" => Ok(true),
        "" | "false" | "no" | "n" | "0" | "falsch" | "faux" | "falso" | "onwaar" => Ok(false),
        _ => Err(Invalid::new("must be true or false")),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::domain::{Description, Money, Stock};
    use crate::fuzz;

    #[test]
    fn numbers_are_read_only_where_they_have_one_meaning() {
        let read = |cell| whole_number::<Stock>(cell).map(|stock| stock.map(Stock::get));
        for cell in
            ["1000", " 1000 ", "01000", "1 000", "1\u{a0}000", "1'000", "1000.0", "1000,00", "1,000.00", "1.000,00"]
        {
            assert_eq!(read(cell), Ok(Some(1000)), "{cell}");
        }
        assert_eq!([read("1,000,000"), read("0"), read(" ")], [Ok(Some(1_000_000)), Ok(Some(0)), Ok(None)]);
        for cell in ["1,000", "1.000", "1 000.000"] {
            assert!(read(cell).unwrap_err().0.contains("ambiguous"), "{cell}");
        }
        for cell in ["1.5", "1,000.000", "10 00", "1e3", "-1", "€5", ".0", "99999999999999999999"] {
            assert!(read(cell).is_err(), "{cell}");
        }
        assert!(
            ["19.99", "19.00", "19,0"]
                .iter()
                .all(|cell| minor_units::<Money>(cell).unwrap_err().0.contains("minor units"))
        );
    }

    proptest! {
        #![proptest_config(fuzz::config())]

        #[test]
        fn a_number_is_its_leading_digits_or_a_fault(cell in fuzz::jumble(&["1", "000", "25", ".", ",", " ", "'", "’"])) {
            if let Ok(Some(stock)) = whole_number::<Stock>(&cell) {
                let digits: String = cell.chars().filter(char::is_ascii_digit).collect();
                prop_assert!(digits.trim_matches('0') == stock.get().to_string().trim_matches('0'));
            }
            drop((minor_units::<Money>(&cell), time(&cell), flag(&cell)));
        }

        #[test]
        fn any_text_comes_back_and_is_no_formula(original in "[-'=@+ \t\r\n\"a]{1,6}|'?1[.,]5E\\+12") {
            let cell = guard(&original);
            prop_assert!(!cell.trim_start().starts_with(FORMULA_STARTS));
            prop_assert_eq!(text::<Description>(&cell), original.parse().map(Some));
        }
    }
}
