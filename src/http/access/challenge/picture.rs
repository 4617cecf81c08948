//! Draws a question as a PNG with uneven strokes. The pixels are all that the client gets.

use rand::random_range;
use tiny_skia::{FillRule, LineCap, LineJoin, Mask, PathBuilder, Point, Stroke, Transform};

const WIDTH: u32 = 280;
const HEIGHT: u32 = 88;
/// From one character to the next.
const ADVANCE: f32 = 40.0;

/// Pen strokes on a grid 6 wide and 10 high. The pen rounds each corner unless its point is doubled.
fn strokes(character: char) -> &'static [&'static [(u8, u8)]] {
    match character {
        '0' => &[&[(3, 0), (0, 0), (0, 10), (6, 10), (6, 0), (3, 0)]],
        '1' => &[&[(1, 2), (4, 0), (4, 0), (4, 10)]],
        '2' => &[&[(0, 2), (1, 0), (6, 0), (6, 4), (0, 10), (0, 10), (6, 10)]],
        '3' => &[&[(0, 1), (2, 0), (6, 0), (6, 4), (2, 5)], &[(2, 5), (6, 5), (6, 10), (2, 10), (0, 9)]],
        '4' => &[&[(5, 10), (5, 0), (5, 0), (0, 7), (0, 7), (6, 7)]],
        '5' => &[&[(6, 0), (1, 0), (1, 0), (0, 4), (0, 4), (6, 4), (6, 10), (2, 10), (0, 9)]],
        '6' => &[&[(5, 0), (1, 1), (0, 6), (0, 10), (6, 10), (6, 4), (2, 4), (0, 6)]],
        '7' => &[&[(0, 0), (6, 0), (6, 0), (2, 10)]],
        '8' => &[&[(3, 0), (0, 0), (0, 4), (6, 6), (6, 10), (0, 10), (0, 6), (6, 4), (6, 0), (3, 0)]],
        '9' => &[&[(1, 10), (5, 9), (6, 4), (6, 0), (0, 0), (0, 6), (4, 6), (6, 4)]],
        '+' => &[&[(0, 5), (6, 5)], &[(3, 2), (3, 8)]],
        '-' => &[&[(0, 5), (6, 5)]],
        other => unreachable!("no question holds {other:?}"),
    }
}

pub fn draw(question: &str) -> Vec<u8> {
    let mut ink = Mask::new(WIDTH, HEIGHT).expect("the size is not zero");
    let width = WIDTH as f32;
    let height = HEIGHT as f32;
    let mut x = (width - ADVANCE * (question.len() - 1) as f32) / 2.0 + random_range(-8.0..8.0);
    for character in question.chars() {
        // A plus that leans too far reads as a times.
        let lean = if character.is_ascii_digit() { 16.0 } else { 6.0 };
        let place = Transform::from_translate(-3.0, -5.0)
            .post_scale(random_range(3.6..4.4), random_range(3.8..4.8))
            .post_rotate(random_range(-lean..lean))
            .post_translate(x + random_range(-3.0..3.0), height / 2.0 + random_range(-9.0..9.0));
        for stroke in strokes(character) {
            let mut points: Vec<_> = stroke.iter().map(|&(x, y)| Point::from_xy(x.into(), y.into())).collect();
            place.map_points(&mut points);
            draw_stroke(&mut ink, &points, random_range(3.4..4.4));
        }
        x += ADVANCE;
    }
    for _ in 0..3 {
        let wave = (0..=5u8).map(|step| Point::from_xy(width * f32::from(step) / 5.0, random_range(0.0..height)));
        draw_stroke(&mut ink, &wave.collect::<Vec<_>>(), 1.2);
    }
    encode(&ink).expect("memory takes any write")
}

fn draw_stroke(ink: &mut Mask, points: &[Point], width: f32) {
    let [first, .., last] = points else { return };
    let mut path = PathBuilder::new();
    path.move_to(first.x, first.y);
    for [corner, next] in points[1..].array_windows() {
        path.quad_to(corner.x, corner.y, corner.x.midpoint(next.x), corner.y.midpoint(next.y));
    }
    path.line_to(last.x, last.y);
    let pen = Stroke { width, line_cap: LineCap::Round, line_join: LineJoin::Round, ..Stroke::default() };
    if let Some(outline) = path.finish().and_then(|path| path.stroke(&pen, 1.0)) {
        ink.fill_path(&outline, FillRule::Winding, true, Transform::identity());
    }
}

/// Dark on white in four shades, which is smooth enough and a quarter of the bytes.
fn encode(ink: &Mask) -> Result<Vec<u8>, png::EncodingError> {
    let pack = |pixels: &[u8]| pixels.iter().fold(0, |byte, coverage| byte << 2 | !coverage >> 6);
    let mut file = vec![];
    let mut encoder = png::Encoder::new(&mut file, WIDTH, HEIGHT);
    encoder.set_depth(png::BitDepth::Two);
    encoder.set_compression(png::Compression::Fast);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&ink.data().chunks(4).map(pack).collect::<Vec<_>>())?;
    writer.finish()?;
    Ok(file)
}
