//! Images are checked and scaled down on every way into a history.

use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use image::codecs::jpeg::JpegEncoder;
use image::{DynamicImage, GenericImageView, GrayImage, ImageEncoder, ImageFormat, Luma, Rgba, RgbaImage};
use serde_json::{Value, json};

use crate::bridge_host::{user, with};
use crate::model::{call, messages, read};
use crate::world::World;

fn encode(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image.into().write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

/// Dark in its left half.
fn halves(width: u32, height: u32) -> GrayImage {
    GrayImage::from_fn(width, height, |x, _| Luma([if x < width / 2 { 0 } else { 255 }]))
}

pub(crate) fn png(width: u32, height: u32) -> Vec<u8> {
    encode(halves(width, height), ImageFormat::Png)
}

pub(crate) fn data_url(png: &[u8]) -> String {
    format!("data:image/png;base64,{}", BASE64_STANDARD.encode(png))
}

pub(crate) fn with_eyes(mut world: World) -> World {
    world.settings["provider"]["local"]["models"]["m"]["attachment"] = true.into();
    world
}

/// Each is decoded as the type that it is labelled with.
pub(crate) fn images_in(request: &Value) -> Vec<DynamicImage> {
    let parts = messages(request).iter().flat_map(|message| message["content"].as_array().into_iter().flatten());
    let decode = |url: &str| {
        let (mime, base64) = url.strip_prefix("data:").unwrap().split_once(";base64,").unwrap();
        let format = ImageFormat::from_mime_type(mime).unwrap();
        assert!(matches!(format, ImageFormat::Png | ImageFormat::Jpeg) && base64.len() <= 4_000_000, "{mime}");
        image::load_from_memory_with_format(&BASE64_STANDARD.decode(base64).unwrap(), format).unwrap()
    };
    parts.filter_map(|part| part["image_url"]["url"].as_str()).map(decode).collect()
}

/// Of the images in the latest request.
pub(crate) fn sizes_seen(world: &World) -> Vec<(u32, u32)> {
    images_in(&world.model.requests().pop().unwrap()).iter().map(GenericImageView::dimensions).collect()
}

async fn read_all(files: &[Vec<u8>]) -> (Vec<String>, Vec<DynamicImage>) {
    let world = with_eyes(World::new().await);
    files.iter().enumerate().for_each(|(n, bytes)| world.put(format!("{n}.png"), bytes));
    let results = world.play((0..files.len()).map(|n| read(&format!("{n}.png"))).reduce(|all, one| all.and(one))).await;
    (results, images_in(&world.model.requests().pop().unwrap()))
}

#[tokio::test]
async fn whatever_is_read_arrives_as_a_png_or_jpeg_within_the_limits() {
    let small = || DynamicImage::from(halves(30, 20)).into_rgba8();
    let files = [
        png(40, 11_000),
        png(2500, 50),
        png(1, 9000),
        encode(small(), ImageFormat::Gif),
        encode(small(), ImageFormat::WebP),
        encode(halves(30, 20), ImageFormat::Jpeg),
    ];
    let (results, images) = read_all(&files).await;
    let sizes: Vec<_> = images.iter().map(GenericImageView::dimensions).collect();
    assert_eq!(sizes, [(7, 2000), (2000, 40), (1, 2000), (30, 20), (30, 20), (30, 20)]);
    assert!(
        results[0].contains("scaled down from 40×11000 to 7×2000") && results[3] == "3.png is attached.",
        "{results:?}"
    );
}

#[tokio::test]
async fn a_heavy_image_becomes_a_jpeg_with_white_where_it_was_transparent() {
    let mut rng = fastrand::Rng::with_seed(1);
    let noise = RgbaImage::from_fn(950, 950, |x, _| Rgba(if x < 32 { [0; 4] } else { rng.u32(..).to_le_bytes() }));
    let file = encode(noise, ImageFormat::Png);
    assert!(file.len() > 3_000_000);
    let (_, images) = read_all(&[file]).await;
    assert_eq!((images[0].dimensions(), images[0].get_pixel(3, 3)), ((950, 950), Rgba([255; 4])));
}

#[tokio::test]
async fn a_photograph_is_turned_as_its_exif_says() {
    let turn_right = b"MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    let photograph = |width, height| {
        let mut bytes = Vec::new();
        let mut encoder = JpegEncoder::new(&mut bytes);
        encoder.set_exif_metadata(turn_right.to_vec()).unwrap();
        halves(width, height).write_with_encoder(encoder).unwrap();
        bytes
    };
    let (results, images) = read_all(&[photograph(64, 32), photograph(4000, 32)]).await;
    assert_eq!((images[0].dimensions(), images[1].dimensions()), ((32, 64), (16, 2000)));
    assert!(images.iter().all(|it| it.get_pixel(8, 2).0[0] < 30 && it.get_pixel(8, it.height() - 2).0[0] > 220));
    assert!(results[1].contains("from 32×4000"), "{results:?}");
}

#[tokio::test]
async fn a_broken_image_or_a_bomb_is_an_error_for_the_model() {
    let noise = GrayImage::from_fn(200, 200, |x, y| Luma([(x * x * 7 + y * y * 13) as u8]));
    let cut = |format| {
        let bytes = encode(DynamicImage::from(noise.clone()).into_rgb8(), format);
        bytes[..bytes.len() * 2 / 3].to_vec()
    };
    let mut bomb = encode(DynamicImage::from(halves(2, 2)).into_rgba8(), ImageFormat::Gif);
    bomb[6..10].fill(0xff);
    let mut files = [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::Gif, ImageFormat::WebP].map(cut).to_vec();
    files.extend([b"\x89PNG\r\n\x1a\n".to_vec(), bomb]);
    let (results, images) = read_all(&files).await;
    assert!(images.is_empty() && results.iter().all(|result| result.contains("cannot be shown")), "{results:?}");
    assert!(results[1].contains("cut short") && results[5].contains("65535×65535 pixels"), "{results:?}");
}

#[tokio::test]
async fn an_attachment_is_scaled_down_or_refused_when_it_is_sent() {
    let world = with_eyes(World::new().await);
    world.put("wide.png", png(4000, 10));
    world.put("cut.png", &png(99, 99)[..80]);
    let refused = world.sprag(&["run", "-f", "cut.png", "look"]).await;
    assert!(
        refused.code == 2 && refused.stderr.contains("damaged") && world.model.requests().is_empty(),
        "{refused:?}"
    );
    world.sprag(&["run", "-f", "wide.png", "look"]).await;
    assert_eq!(sizes_seen(&world), [(2000, 5)]);
    assert!(world.model.requests()[0].to_string().contains("scaled down from 4000×10"));
}

#[tokio::test]
async fn a_hosts_images_are_checked_whatever_it_calls_them() {
    let world = with_eyes(World::new().await);
    let file = |bytes: &[u8]| json!({"mime": "image/jpeg", "url": data_url(bytes)});
    let message = with(user(&world.model.script([read("a")])), json!({"attachments": [file(&png(4000, 10))]}));
    let asked = world.chat(&[message]).await;
    let attachments = json!({"attachments": [file(&png(10, 4000)), file(&png(99, 99)[..80])]});
    world.chat(&[with(asked.result("done"), attachments)]).await.ends("stop");
    assert_eq!(sizes_seen(&world), [(2000, 5), (5, 2000)]);
    let told = &world.model.results()[0];
    assert!(told.contains("scaled down") && told.contains("damaged"), "{told}");
}

#[tokio::test]
async fn an_mcp_servers_images_are_checked() {
    let world = with_eyes(crate::mcp::world_with(&["db"]).await);
    let part = |bytes: &[u8]| json!({"type": "image", "mimeType": "image/gif", "data": BASE64_STANDARD.encode(bytes)});
    world.put("db.more", "shot");
    world.put("db.shot", json!({"content": [part(&png(99, 99)[..80]), part(&png(4000, 10))]}).to_string());
    let told = world.play([call("db_shot", json!({}))]).await.remove(0);
    assert!(told.contains("left out: the image is damaged") && told.contains("result-1.png is attached"), "{told}");
    assert_eq!(sizes_seen(&world), [(2000, 5)]);
}
