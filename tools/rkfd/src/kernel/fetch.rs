// SPDX-License-Identifier: GPL-2.0

//! Finding a kernel in Debian's archive, and unpacking its packages.

use crate::{sandbox::tool, site::Site, step::Step};
use anyhow::{bail, Result};
use std::fs;
use std::path::PathBuf;
use std::process::Command;

struct Archive<'a> {
    site: &'a Site,
    step: &'a Step,
    download: PathBuf,
}

/// A kernel whose packages are all in the archive.
struct Found<'a> {
    series: &'a str,
    release: String,
    packages: Vec<String>,
    uris: String,
}

impl Archive<'_> {
    /// The root's lists of packages are as old as the root, and a kernel soon leaves the archive.
    fn apt(&self, words: &str) -> Result<Command> {
        let (program, words) = words.split_once(' ').unwrap_or((words, ""));
        let mut command = tool(self.site, &self.download, program)?;
        let download = self.download.display();
        command.arg(format!("-oDir::State::Lists={download}/lists"));
        command
            .arg(format!("-oDir::Cache={download}"))
            .args(words.split(' '));
        Ok(command)
    }

    fn newest<'a>(&self, series: &'a str) -> Result<Option<Found<'a>>> {
        let source = format!("linux-source-{series}");
        // This lists the newest first.
        let table = self
            .step
            .read(self.apt("apt-cache madison")?.arg(&source))?;
        for version in table
            .lines()
            .filter_map(|row| row.split('|').nth(1))
            .map(str::trim)
        {
            let upstream = version.split('-').next().unwrap_or(version);
            let prefix = format!("linux-binary-unsigned-{upstream}+");
            let names = self
                .step
                .read(self.apt("apt-cache pkgnames")?.arg(&prefix))?;
            // Other flavours have a word more, as in "-cloud-amd64".
            let is_generic =
                |rest: &&str| rest.split_once('-').is_some_and(|(_, end)| end == "amd64");
            for rest in names
                .lines()
                .filter_map(|name| name.strip_prefix(&prefix))
                .filter(is_generic)
            {
                let release = format!("{upstream}+{rest}");
                let parts = ["headers", "binary-unsigned", "modules"];
                let mut packages = parts
                    .map(|part| format!("linux-{part}-{release}={version}"))
                    .to_vec();
                packages.push(format!("{source}={version}"));
                let uris = self
                    .step
                    .read(self.apt("apt-get download --print-uris")?.args(&packages));
                if let Ok(uris) = uris {
                    return Ok(Some(Found {
                        series,
                        release,
                        packages,
                        uris,
                    }));
                }
            }
        }
        Ok(None)
    }
}

/// Puts the newest kernel of the first of `wanted` that the archive has into the cache's `place`.
pub fn fetch(site: &Site, place: &str, wanted: &[&str]) -> Result<()> {
    site.cache.start_afresh(place)?;
    let directory = site.cache.join(place);
    for name in ["download/lists", "source"] {
        fs::create_dir_all(directory.join(name))?;
    }
    Step::perform(&site.cache, "fetching Debian's Linux", |step| {
        let archive = Archive {
            site,
            step,
            download: directory.join("download"),
        };
        step.run(&mut archive.apt("apt-get update --error-on=any")?)?;
        let mut found = wanted
            .iter()
            .filter_map(|series| archive.newest(series).transpose());
        let Some(kernel) = found.next().transpose()? else {
            bail!(
                "Debian's backports no longer have Linux {}. Update rkfd, or set RKFD_CACHE to a \
                 cache that was set up earlier, which keeps its kernel",
                wanted.join(" or ")
            );
        };
        step.announce_download(&kernel.uris);
        step.run(archive.apt("apt-get download")?.args(&kernel.packages))?;

        let unpack = r#"mkdir debian
            for deb in download/*.deb; do
                dpkg-deb --fsys-tarfile "$deb" | tar -x --no-same-owner -C debian
            done
            tar -x --no-same-owner --strip-components=1 -C source -f "debian/usr/src/linux-source-$0.tar.xz"
            rm -r download debian/usr/src/*.xz"#;
        step.run(tool(site, &directory, "bash")?.args([
            "-eo",
            "pipefail",
            "-c",
            unpack,
            kernel.series,
        ]))?;
        Ok(fs::write(directory.join("release"), kernel.release + "\n")?)
    })
}
