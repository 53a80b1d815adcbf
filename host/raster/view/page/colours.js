// Maps values to pixels. Tiles arrive as values, so changing the colours needs no request.

export const ramps = {
  'Fire':
      [[2, 2, 12], [52, 16, 102], [140, 38, 112], [218, 76, 66], [250, 160, 30], [252, 252, 190]],
  'Sea': [[60, 8, 88], [60, 80, 140], [34, 144, 140], [96, 200, 96], [250, 230, 40]],
  'Grey': [[0, 0, 0], [255, 255, 255]],
  'Brown to green': [[110, 62, 14], [208, 168, 96], [244, 242, 214], [112, 184, 88], [6, 84, 42]],
  'Blue to red': [[24, 76, 150], [134, 186, 218], [246, 246, 246], [240, 152, 118], [160, 20, 38]],
};

const packPixel = ([red, green, blue, alpha = 255]) => alpha << 24 | blue << 16 | green << 8 | red;

/** Returns a function from a value to its pixel, packed as in ImageData. */
export function makeRampMapper(stops, low, high) {
  const table = Int32Array.from({length: 256}, (_, step) => {
    const position = step / 255 * (stops.length - 1);
    const below = Math.min(Math.floor(position), stops.length - 2);
    return packPixel(
        stops[below].map(
            (start, i) => Math.round(start + (stops[below + 1][i] - start) * (position - below))));
  });
  const scale = 255 / (high - low || 1);
  return value => table[Math.max(0, Math.min(255, Math.round((value - low) * scale)))];
}

/** Returns a function from a class value to its pixel, which is transparent if it has no colour. */
export function makeClassMapper(colours) {
  const table = colours.map(packPixel);
  return value => table[value] ?? 0;
}

/**
 * Returns a function from a value to a pixel of one `channel`, which is 0 for red and 2 for blue.
 */
export function makeChannelMapper(channel, low, high) {
  return makeRampMapper([[0, 0, 0], [0, 0, 0].with(channel, 255)], low, high);
}

/** Paints the sum of each of `planes` through its mapper. NaN in any plane is transparent. */
export function paintCanvas(canvas, planes, mappers) {
  const image = new ImageData(canvas.width, canvas.height);
  const pixels = new Int32Array(image.data.buffer);
  planes.forEach((values, plane) => {
    const toPixel = mappers[plane];
    for (let i = 0; i < values.length; ++i) {
      const isValid = !Number.isNaN(values[i]) && (plane === 0 || pixels[i] !== 0);
      pixels[i] = isValid ? pixels[i] | toPixel(values[i]) : 0;
    }
  });
  canvas.getContext('2d').putImageData(image, 0, 0);
}
