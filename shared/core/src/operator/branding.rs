//! The operator's name, logo and colour, for pages and emails.

use base64::Engine;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use crate::account::Label;
use crate::account::policy::present;
use crate::checked_text;
use crate::value::brand::Brand;
use crate::value::invalid::Invalid;
use crate::value::signature::BASE64;
use crate::value::stored::as_stored;

const DATA_URL_PREFIX: &str = "data:image/png;base64,";
const MAX_LOGO_BYTES: usize = 256 * 1024;
/// In pixels. The file's size is no bound, since a small file can hold an image that takes a browser gigabytes.
const MAX_LOGO_SIDE: u32 = 4096;
/// The PNG signature, then the length and the name of the first chunk. The width and the height follow.
const PNG_START: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\x0dIHDR";
/// The last chunk of every PNG.
const PNG_END: &[u8] = b"\0\0\0\0IEND\xae\x42\x60\x82";

checked_text!(
    Color,
    |text| text
        .strip_prefix('#')
        .is_some_and(|hex| [3, 6].contains(&hex.len()) && hex.bytes().all(|b| b.is_ascii_hexdigit())),
    "must be a colour in hex, such as #0b6e4f"
);

impl Color {
    pub fn rgb(&self) -> [u8; 3] {
        let digits: Vec<u8> = self.0.chars().filter_map(|digit| Some(digit.to_digit(16)? as u8)).collect();
        // In the short form, a channel's one digit is both its high and its low digit.
        let digits_per_channel = digits.len() / 3;
        [0, 1, 2].map(|channel| {
            let high = digits[channel * digits_per_channel];
            let low = digits[(channel + 1) * digits_per_channel - 1];
            high * 16 + low
        })
    }
}

/// A PNG. Its `serde` form is a data URL.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Logo(pub Vec<u8>);

impl TryFrom<String> for Logo {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        let invalid = || Invalid::new(format!("must be {DATA_URL_PREFIX} followed by a PNG in base64"));
        // The command `base64` breaks its lines.
        let encoded: String =
            text.strip_prefix(DATA_URL_PREFIX).ok_or_else(invalid)?.split_ascii_whitespace().collect();
        Self::of_png(BASE64.decode(encoded).map_err(|_| invalid())?)
    }
}

impl From<Logo> for String {
    fn from(logo: Logo) -> Self {
        format!("{DATA_URL_PREFIX}{}", BASE64.encode(logo.0))
    }
}

impl Logo {
    /// Checks that `png` is a whole PNG file, and is not too large in bytes or in pixels.
    pub fn of_png(png: Vec<u8>) -> Result<Self, Invalid> {
        Invalid::unless(png.len() <= MAX_LOGO_BYTES, "may be at most 256 KiB; it is shown 32 pixels high")?;
        let header = png.strip_prefix(PNG_START).ok_or_else(|| Invalid::new("is not a PNG; convert it to one"))?;
        Invalid::unless(png.windows(PNG_END.len()).any(|part| part == PNG_END), "is cut off; send the whole file")?;
        let fits = |side: &[u8; 4]| (1..=MAX_LOGO_SIDE).contains(&u32::from_be_bytes(*side));
        Invalid::unless(header.as_chunks().0.iter().take(2).all(fits), "may be at most 4,096 pixels a side")?;
        Ok(Self(png))
    }

    /// A short hash of the image.
    fn version(&self) -> String {
        hex::encode(&Sha256::digest(&self.0)[..8])
    }
}

/// The operator's branding. Every page reads this record, so the logo itself is stored apart.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Branding {
    #[serde(deserialize_with = "as_stored")]
    pub name: Option<Label>,
    #[serde(deserialize_with = "as_stored")]
    pub color: Option<Color>,
    /// A hash of the logo, or `None` without a logo. It is part of the logo's URL, so that a browser may cache the
    /// logo.
    pub logo_version: Option<String>,
}

impl Branding {
    pub fn name_or<'a>(&'a self, brand: &'a Brand) -> &'a str {
        self.name.as_ref().map_or(brand.as_str(), Label::as_str)
    }

    /// Where the API serves the logo.
    pub fn logo_path(&self) -> Option<String> {
        self.logo_version.as_ref().map(|version| format!("/portal/logo.png?v={version}"))
    }
}

/// A field that is left out keeps its value, and `null` clears it.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"name": "Initech", "color": "#0b6e4f"})))]
pub struct BrandingChange {
    /// The setting `Brand` by default. It changes no header's name.
    #[serde(default, deserialize_with = "present")]
    pub name: Option<Option<Label>>,
    #[serde(default, deserialize_with = "present")]
    pub logo: Option<Option<Logo>>,
    #[serde(default, deserialize_with = "present")]
    pub color: Option<Option<Color>>,
}

impl BrandingChange {
    pub fn apply(&self, branding: &mut Branding) {
        if let Some(name) = &self.name {
            branding.name = name.clone();
        }
        if let Some(color) = &self.color {
            branding.color = color.clone();
        }
        if let Some(logo) = &self.logo {
            branding.logo_version = logo.as_ref().map(Logo::version);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_colour_has_three_digits_or_six() {
        let rgb = |text: &str| text.parse().ok().map(|color: Color| color.rgb());
        assert_eq!(["#0B6e4f", "#f80"].map(rgb), [Some([11, 110, 79]), Some([255, 136, 0])]);
        assert_eq!(["red", "#12345", "#fff;}", "0b6e4f"].map(rgb), [None; 4]);
    }

    #[test]
    fn a_logo_is_a_whole_png_of_a_modest_size() {
        let png = |side: u32, end: &[u8]| [PNG_START, &side.to_be_bytes(), &side.to_be_bytes(), end].concat();
        let refusal = |png| Logo::of_png(png).err().map(|why| why.0).unwrap_or_default();
        assert_eq!(refusal(png(4096, PNG_END)), "");
        assert!(refusal(png(4097, PNG_END)).contains("pixels") && refusal(png(64, b"")).contains("cut off"));
        assert!(refusal(b"<svg/>".to_vec()).contains("not a PNG") && refusal(vec![0; 300_000]).contains("256 KiB"));
    }
}
