// The colours of heat maps.

const HEAT_COLOURS = [
  [72, 44, 140],
  [150, 44, 132],
  [222, 73, 84],
  [250, 145, 38],
  [253, 240, 150],
];
const MAP_COLOURS = {
  back: "#121017",
  cold: ["#27242f", "#322e3d"],
  text: "#9c97a3",
  name: "#ffffff",
  plate: "#12101780",
  mark: "#6fe0ff",
};

// `warmth` goes from 0 to 1.
function heatColour(warmth) {
  const at = clamp(warmth, 0, 0.9999) * (HEAT_COLOURS.length - 1);
  const [from, to] = HEAT_COLOURS.slice(Math.floor(at));
  return `rgb(${from.map((value, i) => Math.round(value + (to[i] - value) * (at % 1)))})`;
}

// Colours span five decades, down from the hottest cell.
const cellColour = (heat, hottest) => heatColour(1 + Math.log10(heat / hottest) / 5);

function drawLegend(canvas) {
  const pen = canvas.getContext("2d");
  for (let x = 0; x < canvas.width; x++) {
    pen.fillStyle = heatColour(x / canvas.width);
    pen.fillRect(x, 0, 1, 1);
  }
}
