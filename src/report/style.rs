//! How text is to look on the stream that it goes to.

use textwrap::core::display_width;

/// For a file or a pipe.
const USUAL_WIDTH: usize = 120;
const MIN_WIDTH: usize = 60;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Palette {
    Plain,
    Colour,
}

#[derive(Clone, Copy)]
pub struct Style {
    palette: Palette,
    pub(super) width: usize,
}

impl Style {
    pub const PLAIN: Self = Self { palette: Palette::Plain, width: USUAL_WIDTH };

    pub fn new(palette: Palette, width: Option<usize>) -> Self {
        Self { palette, width: width.unwrap_or(USUAL_WIDTH).max(MIN_WIDTH) }
    }

    /// `code` is a terminal's, such as 1 for bold.
    pub(super) fn paint(self, code: &str, text: &str) -> String {
        if self.palette == Palette::Colour { format!("\x1b[{code}m{text}\x1b[0m") } else { text.to_owned() }
    }

    pub(super) fn bold(self, text: &str) -> String {
        self.paint("1", text)
    }

    /// `text` after `lead`, with any further lines indented as far.
    pub(super) fn hang(self, lead: &str, text: &str) -> String {
        let indent = " ".repeat(display_width(lead).min(self.width / 2));
        let options = textwrap::Options::new(self.width).initial_indent(lead).subsequent_indent(&indent);
        textwrap::fill(text, options.word_splitter(textwrap::WordSplitter::NoHyphenation)).trim_end().into()
    }
}

pub(super) fn cut(text: &str, width: usize) -> String {
    if display_width(text) <= width { text.into() } else { console::truncate_str(text, width, "…").into() }
}

pub(super) fn pad(text: &str, width: usize) -> String {
    format!("{text}{}", " ".repeat(width.saturating_sub(display_width(text))))
}
