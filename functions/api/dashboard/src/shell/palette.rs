//! The pages' colours for a brand's, such that text can be read whatever that is.

type Rgb = [u8; 3];

const BLACK: Rgb = [0; 3];
const WHITE: Rgb = [255; 3];
/// The darkest ground of the light theme, and the lightest of the dark one. They are tinted notices in `style.css`.
const GROUNDS: [Rgb; 2] = [[236; 3], [48; 3]];
/// What WCAG asks of text.
const READABLE: f64 = 4.5;

fn luminance(color: Rgb) -> f64 {
    let linear = |value: f64| if value <= 0.04045 { value / 12.92 } else { ((value + 0.055) / 1.055).powf(2.4) };
    color
        .iter()
        .zip([0.2126, 0.7152, 0.0722])
        .map(|(channel, weight)| weight * linear(f64::from(*channel) / 255.0))
        .sum()
}

fn contrast(a: Rgb, b: Rgb) -> f64 {
    let (a, b) = (luminance(a) + 0.05, luminance(b) + 0.05);
    a.max(b) / a.min(b)
}

/// Black or white. One of them can be read on any colour.
fn text_on(ground: Rgb) -> Rgb {
    if contrast(WHITE, ground) >= READABLE { WHITE } else { BLACK }
}

/// `color`, darkened or lightened no more than it takes.
fn readable_on(ground: Rgb, color: Rgb) -> Rgb {
    let end = text_on(ground);
    let mixed =
        |share: u16| [0, 1, 2].map(|i| ((u16::from(color[i]) * (100 - share) + u16::from(end[i]) * share) / 100) as u8);
    (0..100).map(mixed).find(|mixed| contrast(*mixed, ground) >= READABLE).unwrap_or(end)
}

pub(crate) fn style_for(brand: Rgb) -> String {
    let [light, dark] = GROUNDS.map(|ground| readable_on(ground, brand));
    let [brand, on_brand, light, dark] = [brand, text_on(brand), light, dark].map(hex::encode);
    format!(":root {{ --brand: #{brand}; --on-brand: #{on_brand}; --accent: light-dark(#{light}, #{dark}); }}\n")
}
