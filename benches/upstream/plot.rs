//! Whole-process times as pairs of bars.

const LEFT: f64 = 80.0;
const LONGEST: f64 = 500.0;
const COLOURS: [&str; 2] = ["#9aa3ad", "#1f6feb"];

/// Each workload's name, then upstream's seconds and ours.
pub fn bars(workloads: &[(&str, f64, f64)]) -> String {
    let scale = LONGEST
        / workloads
            .iter()
            .map(|(_, theirs, ours)| theirs.max(*ours))
            .fold(0.0, f64::max);
    let text = |x: f64, y: f64, style: &str, words: &str| {
        format!("<text x=\"{x:.0}\" y=\"{y:.0}\" {style}>{words}</text>\n")
    };
    let bar = |x: f64, y: f64, width: f64, colour: &str| {
        format!(
            "<rect x=\"{x:.0}\" y=\"{y:.0}\" width=\"{width:.1}\" height=\"14\" fill=\"{colour}\"/>\n"
        )
    };
    let height = 70 + 44 * workloads.len();
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 680 {height}\" width=\"680\" font-family=\"sans-serif\" font-size=\"13\">\n\
         <rect width=\"680\" height=\"{height}\" fill=\"white\"/>\n"
    );
    svg += &text(
        LEFT,
        24.0,
        "font-weight=\"bold\" font-size=\"15\"",
        "Seconds to a checked answer (shorter is better)",
    );
    for ((name, colour), x) in ["nccl-tests", "nccl-perf"]
        .into_iter()
        .zip(COLOURS)
        .zip([LEFT, LEFT + 110.0])
    {
        svg += &(bar(x, 36.0, 14.0, colour) + &text(x + 20.0, 48.0, "", name));
    }
    for (row, &(name, theirs, ours)) in workloads.iter().enumerate() {
        let top = 66.0 + 44.0 * row as f64;
        svg += &text(LEFT - 10.0, top + 20.0, "text-anchor=\"end\"", name);
        let labels = [
            format!("{theirs:.1}"),
            format!("{ours:.1} ({:.1}x)", theirs / ours),
        ];
        for (((seconds, label), colour), y) in [theirs, ours]
            .into_iter()
            .zip(labels)
            .zip(COLOURS)
            .zip([top, top + 16.0])
        {
            svg += &(bar(LEFT, y, seconds * scale, colour)
                + &text(LEFT + seconds * scale + 6.0, y + 12.0, "", &label));
        }
    }
    svg + "</svg>\n"
}
