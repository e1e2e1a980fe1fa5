#include "fovea/metrics/report/page.h"

#include <algorithm>

#include "fovea/base/error.h"
#include "fovea/data/image/image_file.h"
#include "fovea/metrics/report/escape.h"

namespace fovea {
namespace {

constexpr const char* kStyle = R"(
body { font: 15px/1.5 system-ui, Helvetica, Arial, sans-serif; color: #1a1a1a; background: #fff; margin: 0 auto;
       max-width: 1360px; padding: 16px 24px 48px; overflow-wrap: break-word }
h1 { font-size: 26px; margin: 12px 0 }
h2 { font-size: 19px; margin: 32px 0 12px; padding-bottom: 4px; border-bottom: 1px solid #ddd }
p { max-width: 60em }
pre { background: #f5f5f5; padding: 12px; overflow-x: auto }
.scroll { overflow-x: auto; margin: 12px 0 }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { padding: 5px 9px; text-align: left; border-bottom: 1px solid #e6e6e6 }
th { border-bottom: 1.5px solid #333; font-weight: 600 }
table + table { margin-top: 20px }
th[colspan] { text-align: center; border-bottom: 1px solid #999; border-inline: 8px solid #fff }
th[colspan]:empty { border: none }
.number { text-align: right; white-space: nowrap }
.plots { display: flex; flex-wrap: wrap; gap: 12px 0; align-items: flex-start }
.plots > svg { max-width: 100%; height: auto }
.pictures td { padding: 4px; font-size: 12px; color: #444; vertical-align: top }
.pictures th { padding: 4px }
.pictures td:first-child { width: 150px; min-width: 90px; overflow-wrap: anywhere; vertical-align: middle }
.pictures img { display: block; outline: 1px solid #ccc }
)";

std::string base64(std::string_view bytes) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 3) {
    const size_t count = std::min<size_t>(3, bytes.size() - at);
    uint32_t group = 0;
    for (size_t i = 0; i < count; ++i) group |= static_cast<uint8_t>(bytes[at + i]) << (16 - 8 * i);
    for (size_t i = 0; i < 4; ++i) text += i <= count ? kDigits[group >> (18 - 6 * i) & 63] : '=';
  }
  return text;
}

std::string embed(const Image& picture, std::string_view description) {
  if (picture.empty()) return "";
  const Image small = thumbnail(picture, kPictureSide);
  const bool photo = small.channels == 3;
  const int longer = std::max(small.width, small.height);
  const auto shown = [&](int length) { return std::max(1, length * 180 / longer); };
  return fmt::format(R"(<img alt="{}" width="{}" height="{}" src="data:image/{};base64,{}">)", escape_xml(description),
                     shown(small.width), shown(small.height), photo ? "jpeg" : "png",
                     base64(photo ? encode_jpeg(small) : encode_png(small)));
}

}  // namespace

Page::Page(std::string_view title, int refresh_seconds) {
  const std::string refresh =
      refresh_seconds > 0 ? fmt::format("<meta http-equiv=\"refresh\" content=\"{}\">\n", refresh_seconds) : "";
  html_ = fmt::format(
      "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n{0}<title>{1}</title>\n"
      "<style>{2}</style>\n</head>\n<body>\n<h1>{1}</h1>\n",
      refresh, escape_xml(title), kStyle);
}

void Page::heading(std::string_view text) { html_ += fmt::format("<h2>{}</h2>\n", escape_xml(text)); }

void Page::paragraph(std::string_view text) { html_ += fmt::format("<p>{}</p>\n", escape_xml(text)); }

void Page::preformatted(std::string_view text) {
  html_ += "<pre>";
  for (size_t at = 0, end = 0; at < text.size(); at = end + 1) {
    end = std::min(text.find('\n', at), text.size());
    html_ += escape_xml(text.substr(at, end - at)) + '\n';
  }
  html_ += "</pre>\n";
}

void Page::table(const Table& table) { html_ += fmt::format("<div class=\"scroll\">{}</div>\n", to_html(table)); }

void Page::plots(const std::vector<Plot>& plots) {
  html_ += "<div class=\"plots\">\n";
  for (const Plot& plot : plots) html_ += to_svg(plot);
  html_ += "</div>\n";
}

void Page::pictures(const std::vector<std::string>& column_titles, const std::vector<PictureRow>& rows) {
  html_ += R"(<div class="scroll"><table class="pictures"><tr><th></th>)";
  for (const std::string& title : column_titles) html_ += fmt::format("<th>{}</th>", escape_xml(title));
  html_ += "</tr>\n";
  for (const PictureRow& row : rows) {
    html_ += fmt::format("<tr><td>{}</td>", escape_xml(row.label));
    for (size_t i = 0; i < row.pictures.size(); ++i) {
      html_ += fmt::format("<td>{}{}</td>", embed(row.pictures[i], i < column_titles.size() ? column_titles[i] : ""),
                           i < row.captions.size() ? escape_xml(row.captions[i]) : "");
    }
    html_ += "</tr>\n";
  }
  html_ += "</table></div>\n";
}

std::string Page::html() const { return html_ + "</body>\n</html>\n"; }

}  // namespace fovea
