//! An inventory, for a person to read.

use std::fmt;

use super::{DeviceInfo, Inventory};
use crate::ProcessorTarget;
use crate::text::{Amount, Printable};

const HEADINGS: [&str; 7] = ["DEVICE", "BACK END", "NAME", "MEMORY", "FREE", "PCI", "DETAILS"];

fn row(info: &DeviceInfo, earlier: &[DeviceInfo]) -> [String; 7] {
    let amount = |bytes: Option<u64>| bytes.map_or("-".into(), |bytes| Amount(bytes).to_string());
    let software = info.target == ProcessorTarget::Cpu && info.device != crate::Device::CPU;
    let twin = earlier.iter().find(|other| other.is_same_card(info));
    let details = [
        info.architecture.clone(),
        info.cores.map(|cores| format!("{cores} core{}", if cores == 1 { "" } else { "s" })),
        info.integrated.then(|| "integrated".into()),
        software.then(|| "software".into()),
        twin.map(|twin| format!("same card as {}", twin.device)),
        info.unsupported.clone(),
    ];
    [
        info.device.to_string(),
        info.backend.to_string(),
        info.name.clone(),
        amount(info.memory_total),
        amount(info.memory_free),
        info.pci().unwrap_or("-").into(),
        details.into_iter().flatten().collect::<Vec<_>>().join(", "),
    ]
    .map(|cell| Printable(&cell).to_string())
}

impl fmt::Display for Inventory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = vec![HEADINGS.map(String::from)];
        rows.extend(self.devices.iter().enumerate().map(|(i, info)| row(info, &self.devices[..i])));
        // A name that would push every row off the screen overflows its own instead.
        let width =
            |column: usize| rows.iter().map(|row| row[column].chars().count().min(60)).max();
        let widths: Vec<_> = (0..HEADINGS.len()).filter_map(width).collect();
        let mut lines = Vec::new();
        for row in &rows {
            let cells = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}  "));
            lines.push(cells.collect::<String>().trim_end().to_owned());
        }
        if !self.notes.is_empty() {
            lines.push(String::new());
        }
        for (backend, note) in self.notes() {
            lines.push(Printable(&format!("{backend}: {note}")).to_string());
        }
        f.write_str(&lines.join("\n"))
    }
}
