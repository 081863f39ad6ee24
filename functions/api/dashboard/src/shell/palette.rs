//! Derives the pages' colours from the brand's colour, so that text is readable whatever that colour is.

type Rgb = [u8; 3];

const BLACK: Rgb = [0; 3];
const WHITE: Rgb = [255; 3];
/// The darkest background of the light theme, and the lightest of the dark theme. Both are those of tinted notices in
/// `style.css`.
const BACKGROUNDS: [Rgb; 2] = [[236; 3], [48; 3]];
/// The contrast ratio that WCAG requires of text.
const MIN_CONTRAST: f64 = 4.5;

/// Returns a colour's relative luminance, as WCAG defines it.
fn luminance(color: Rgb) -> f64 {
    let linear = |value: f64| if value <= 0.04045 { value / 12.92 } else { ((value + 0.055) / 1.055).powf(2.4) };
    color
        .iter()
        .zip([0.2126, 0.7152, 0.0722])
        .map(|(channel, weight)| weight * linear(f64::from(*channel) / 255.0))
        .sum()
}

/// Returns the contrast ratio of two colours, as WCAG defines it.
fn contrast(a: Rgb, b: Rgb) -> f64 {
    let (a, b) = (luminance(a) + 0.05, luminance(b) + 0.05);
    a.max(b) / a.min(b)
}

/// Returns white or black, whichever is readable on `background`. One of the two always is.
fn text_on(background: Rgb) -> Rgb {
    if contrast(WHITE, background) >= MIN_CONTRAST { WHITE } else { BLACK }
}

/// Returns `color`, darkened or lightened just enough to be readable on `background`.
fn readable_on(background: Rgb, color: Rgb) -> Rgb {
    let extreme = text_on(background);
    let mixed = |percent: u16| {
        [0, 1, 2].map(|i| ((u16::from(color[i]) * (100 - percent) + u16::from(extreme[i]) * percent) / 100) as u8)
    };
    (0..100).map(mixed).find(|mixed| contrast(*mixed, background) >= MIN_CONTRAST).unwrap_or(extreme)
}

/// Returns the CSS that sets the colour variables for a brand's colour.
pub(crate) fn style_for(brand: Rgb) -> String {
    let [light, dark] = BACKGROUNDS.map(|background| readable_on(background, brand));
    let [brand, on_brand, light, dark] = [brand, text_on(brand), light, dark].map(hex::encode);
    format!(":root {{ --brand: #{brand}; --on-brand: #{on_brand}; --accent: light-dark(#{light}, #{dark}); }}\n")
}
