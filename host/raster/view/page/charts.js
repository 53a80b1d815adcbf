// Builds tables, curves and axes. All text is inserted as text nodes, never as HTML.

export function createElement(name, ...children) {
  const node = document.createElement(name);
  node.append(...children);
  return node;
}

function createSvgElement(name, attributes, ...children) {
  const node = document.createElementNS('http://www.w3.org/2000/svg', name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.append(...children);
  return node;
}

export function formatNumber(value, digits = 7) {
  if (value === null) return 'NoData';
  return String(Number.isInteger(value) ? value : Number(value.toPrecision(digits)));
}

export function createTable(columns, rows) {
  const line = (cells, name) =>
      createElement('tr', ...cells.map(cell => createElement(name, cell)));
  const box = createElement(
      'div', createElement('table', line(columns, 'th'), ...rows.map(row => line(row, 'td'))));
  box.className = 'rows';
  return box;
}

/** Returns about `count` round numbers between `first` and `last`. */
function computeTicks(first, last, count) {
  const [low, high] = [Math.min(first, last), Math.max(first, last)];
  if (!(high > low)) return [low];
  const power = 10 ** Math.floor(Math.log10((high - low) / count));
  const step = power * [1, 2, 5, 10].find(factor => (high - low) / (power * factor) <= count);
  const start = Math.ceil(low / step);
  return Array.from({length: Math.floor(high / step) - start + 1}, (_, i) => (start + i) * step);
}

/** Returns an SVG line chart. Each mark has an x, a y (or null) and a label. */
export function createCurve(marks) {
  const known = marks.filter(mark => mark.y !== null);
  const chart = createSvgElement('svg', {viewBox: '0 0 312 150', class: 'chart'});
  if (known.length === 0) return chart;
  const scale = (key, all, from, to) => {
    const [low, high] = [Math.min, Math.max].map(
        end => all.reduce((best, mark) => end(best, mark[key]), all[0][key]));
    return Object.assign(
        value => from + (to - from) * (high > low ? (value - low) / (high - low) : 0.5),
        {low, high});
  };
  const x = scale('x', marks, 46, 306);
  const y = scale('y', known, 126, 8);
  for (const tick of computeTicks(y.low, y.high, 5)) {
    chart.append(
        createSvgElement('line', {x1: 46, x2: 306, y1: y(tick), y2: y(tick)}),
        createSvgElement(
            'text', {'x': 41, 'y': y(tick) + 4, 'text-anchor': 'end'}, formatNumber(tick, 5)));
  }
  const steps = marks.map(
      (mark, i) => mark.y === null ?
          '' :
          `${i > 0 && marks[i - 1].y !== null ? 'L' : 'M'}${x(mark.x)} ${y(mark.y)}`);
  chart.append(
      createSvgElement('path', {d: steps.join('')}),
      createSvgElement('text', {x: 46, y: 144}, marks[0].label),
      createSvgElement('text', {'x': 306, 'y': 144, 'text-anchor': 'end'}, marks.at(-1).label));
  for (const mark of known.length <= 100 ? known : []) {
    chart.append(createSvgElement(
        'circle', {cx: x(mark.x), cy: y(mark.y), r: 2.5},
        createSvgElement('title', {}, `${mark.label}: ${formatNumber(mark.y)}`)));
  }
  return chart;
}

/** Draws the bottom and left axes of a view whose corners are the map points `start` and `end`. */
export function drawAxes(target, axes, start, end) {
  const size = [target.clientWidth, target.clientHeight];
  const [left, bottom] = [64, size[1] - 42];
  target.replaceChildren(
      createSvgElement('rect', {width: left, height: size[1]}),
      createSvgElement('rect', {y: bottom, width: size[0], height: 42}));
  axes.forEach((axis, side) => {
    const [first, last] =
        [start, end].map(corner => axis.start + (axis.end - axis.start) * corner[side]);
    for (const tick of computeTicks(first, last, 10)) {
      const at = (tick - first) / (last - first) * size[side];
      if (side === 0 ? at < left : at > bottom) continue;
      target.append(
          createSvgElement(
              'line',
              side === 0 ? {x1: at, x2: at, y1: bottom, y2: bottom + 5} :
                           {x1: left - 5, x2: left, y1: at, y2: at}),
          createSvgElement(
              'text',
              side === 0 ? {'x': at, 'y': bottom + 17, 'text-anchor': 'middle'} :
                           {'x': left - 7, 'y': at + 4, 'text-anchor': 'end'},
              formatNumber(tick)));
    }
    const transform = side === 0 ? `translate(${size[0] / 2} ${size[1] - 7})` :
                                   `translate(12 ${bottom / 2}) rotate(-90)`;
    target.append(createSvgElement(
        'text', {transform, 'text-anchor': 'middle'},
        axis.unit ? `${axis.name} (${axis.unit})` : axis.name));
  });
}
