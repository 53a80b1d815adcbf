// Runs the map's page. Map points are [x, y] on a square from 0 to 1, which is one tile at zoom 0.
import {createCurve, createElement, createTable, drawAxes, formatNumber} from './charts.js';
import {makeChannelMapper, makeClassMapper, makeRampMapper, paintCanvas, ramps} from './colours.js';

const $ = id => document.getElementById(id);
const page = Math.random();
const composite = -1;  // The value of `shown.layer` for three layers in colour.
const world = {
  mercator: true,
  on_earth: true,
  bounds: [[0, 0.15], [1, 0.75]],
  exact_zoom: 14
};

let turn = 0;  // Counts the shown expressions. The server aborts requests with a lower count.
let shown = {expression: '', layer: 0};
let description = null;
let channels = [];  // The shown layer, or those of red, green and blue, with their stretches.
let map = null;
let tiles = null;
let pixelMappers = [];  // One for each of `channels`.
let vertices = [];
let drawing = false;
let outline = null;
let cellMarker = null;
let clickedPoint = null;
let job = null;

/** Posts `fields` as JSON. Returns a tile's bytes or the parsed reply, or throws the error. */
async function sendRequest(endpoint, fields = {}, signal = null) {
  const response = await fetch(endpoint, {
    method: 'POST',
    headers: {'Content-Type': 'application/json'},
    body: JSON.stringify({page, turn, ...fields}),
    signal,
  });
  if (response.ok) return endpoint === 'tile' ? response.arrayBuffer() : response.json();
  const {error, line, column} = await response.json();
  throw new Error(line === undefined ? error : `${line}\n${' '.repeat(column)}^ ${error}`);
}

/** Runs `action` and shows its error, unless the page has changed to another expression. */
async function reportErrors(action) {
  const pending = action();
  const requestTurn = turn;
  try {
    await pending;
  } catch (error) {
    if (requestTurn !== turn || error.name === 'AbortError') return;
    $('error').textContent =
        error instanceof TypeError ? 'raster-calc view does not answer' : error.message;
    $('error').hidden = false;
  }
}

const toMapPoint = position => Object.values(map.project(position, 0).divideBy(256));
const toPosition = ([x, y]) => map.unproject([x * 256, y * 256], 0);

/** Creates the Leaflet map for the projection `frame`, unless the current map already uses it. */
function openMap(frame) {
  if (map && JSON.stringify([frame.mercator, frame.bounds]) === map.key) return;
  if (map) {
    tiles?.remove();
    clearArea();
    map.remove();
  }
  tiles = cellMarker = clickedPoint = null;
  map = L.map('map', {
    crs: frame.mercator ? L.CRS.EPSG3857 : L.CRS.Simple,
    maxZoom: Math.min(frame.exact_zoom + 8, 30),
    zoomSnap: 0.25,
    doubleClickZoom: false,
    fadeAnimation: false,
    attributionControl: Boolean(start.base_map),
  });
  Object.assign(map, {key: JSON.stringify([frame.mercator, frame.bounds]), frame});
  map.fitBounds(frame.bounds.map(toPosition), {padding: frame.mercator ? [8, 8] : [66, 44]});
  $('map').classList.toggle('own-axes', !frame.mercator);
  outline = L.layerGroup().addTo(map);
  map.on(
      'click',
      event => drawing ? addVertex(toMapPoint(event.latlng)) :
                         reportErrors(() => showCell(toMapPoint(event.latlng))));
  map.on('dblclick', () => drawing && toggleDrawing());
  map.on('move resize zoomend', showScale);
  if (!frame.mercator) return;
  L.control.scale({imperial: false}).addTo(map);
  if (start.base_map) {
    const attribution =
        start.base_map.includes('openstreetmap') ? '© OpenStreetMap contributors' : '';
    L.tileLayer(start.base_map, {maxNativeZoom: 19, maxZoom: 30, attribution}).addTo(map);
  }
  for (const port of start.ports) {
    L.circleMarker([port.place[1], port.place[0]], {
       radius: 7,
       color: '#fff',
       weight: 2,
       fillColor: '#1668b5',
       fillOpacity: 1,
       className: 'port',
       bubblingMouseEvents: false
     })
        .bindTooltip(createElement('span', port.name))
        .on('click', () => showPort(port))
        .addTo(map);
  }
}

/** Redraws the axes and the label that gives the overview factor. */
function showScale() {
  const {axes, exact_zoom: exactZoom} = map.frame;
  const bounds = map.getBounds();
  if (axes)
    drawAxes($('axes'), axes, toMapPoint(bounds.getNorthWest()), toMapPoint(bounds.getSouthEast()));
  else
    $('axes').replaceChildren();
  const steps = exactZoom - Math.round(map.getZoom());
  const approximate = Boolean(description?.approximate);
  $('scale').hidden = !description || steps <= 0;
  $('scale').classList.toggle('approximate', approximate);
  $('scale').textContent = approximate ?
      `Approximate: ${description.approximate} runs on an overview, 1:${
          2 ** steps}. Zoom in for exact cells.` :
      `Overview, 1:${2 ** steps}`;
}

const Tiles = L.GridLayer.extend({
  createTile({z, x, y}, done) {
    const canvas = Object.assign(
        createElement('canvas'), {width: 256, height: 256, request: new AbortController()});
    canvas.dataset.tile = `${z}/${x}/${y}`;
    reportErrors(async () => {
      const {expression, channels: layers} = this.options;
      const replies = await Promise.all(layers.map(
          ({layer}) => sendRequest('tile', {expression, layer, z, x, y}, canvas.request.signal)));
      if (layers !== channels) return;
      canvas.values = replies.map(bytes => new Float32Array(bytes));
      paintCanvas(canvas, canvas.values, pixelMappers);
    }).then(() => done(null, canvas));
    return canvas;
  },
});

const getLayerLabel = layer =>
    description.layers[layer].date || description.layers[layer].name || `${layer + 1}`;

/** Returns a line of the legend with a swatch of the RGB `colour`. */
function createLegendItem(colour, text) {
  const swatch = createElement('i');
  swatch.style.background = `rgb(${colour.slice(0, 3)})`;
  return createElement('li', swatch, text);
}

/** Returns the selected colour range of each channel, and shows the span of all in the legend. */
function updateRanges() {
  const stretch = $('stretch').value;
  const getTypedRange = () => [Number($('low').value), Number($('high').value)];
  if (stretch === 'own') return channels.map(getTypedRange);
  const ranges = channels.map(
      ({stretches}) =>
          stretch === 'peak' ? [stretches.all[1] - 50, stretches.all[1]] : stretches[stretch]);
  $('low').value = formatNumber(Math.min(...ranges.flat()), 5);
  $('high').value = formatNumber(Math.max(...ranges.flat()), 5);
  const isShared = shown.layer !== composite || description.composite.true_colour;
  return isShared ? channels.map(getTypedRange) : ranges;
}

function updateColours() {
  const ranges = updateRanges();
  const isComposite = shown.layer === composite;
  const classes = !isComposite && $('ramp').value === 'Classes' ? description.classes : null;
  $('legend').hidden = $('stretch').parentElement.hidden = Boolean(classes);
  $('gradient').hidden = $('ramp').parentElement.hidden = isComposite;
  let items = [];
  if (isComposite) {
    pixelMappers = ranges.map((range, i) => makeChannelMapper(i, ...range));
    items = channels.map(({layer}, i) => {
      const range = ranges[i].map(end => formatNumber(end, 5)).join(' to ');
      return createLegendItem([0, 0, 0].with(i, 255), `${getLayerLabel(layer)}: ${range}`);
    });
  } else if (classes) {
    pixelMappers = [makeClassMapper(classes.colours)];
    items = classes.seen.map(
        value => createLegendItem(
            classes.colours[value] ?? [], `${value} ${classes.names[value] ?? ''}`));
  } else {
    const stops = ramps[$('ramp').value];
    pixelMappers = [makeRampMapper(stops, ...ranges[0])];
    const steps = Float32Array.from({length: 256}, (_, i) => i);
    paintCanvas($('gradient'), [steps], [makeRampMapper(stops, 0, 255)]);
  }
  $('classes').replaceChildren(...items);
  for (const canvas of $('map').querySelectorAll('canvas')) {
    if (canvas.values) paintCanvas(canvas, canvas.values, pixelMappers);
  }
}

/** Fills the layer, colour ramp and stretch selectors from the current description. */
function updateControls(isNewExpression) {
  $('layer').replaceChildren(
      ...description.composite ? [new Option('All three, in colour', composite)] : [],
      ...description.layers.map((_, i) => new Option(getLayerLabel(i), i)));
  $('layer').value = shown.layer;
  $('layers').hidden = description.layers.length < 2;
  const palette = description.classes?.colours.length > 0;
  const kept = $('ramp').value in ramps && !(isNewExpression && palette) ? $('ramp').value : null;
  $('ramp').replaceChildren(...[...palette ? ['Classes'] : [], ...Object.keys(ramps)].map(
      name => new Option(name, name, false, name === kept)));
  $('stretch').querySelector('[value=peak]').hidden = description.unit !== 'dB';
  if (isNewExpression)
    $('stretch').value = description.unit === 'dB' && !description.frame.on_earth ? 'peak' :
        description.whole                                                         ? 'all' :
                                                                                    'middle';
  $('unit').textContent = description.unit;
  $('look').hidden = $('job').hidden = false;
}

/**
 * Returns the description of `layer`, with its index and its channels. A null `layer` selects the
 * composite, unless there is none or the layers are a time series.
 */
async function describeLayer(expression, layer) {
  const first = await sendRequest('describe', {expression, layer: Math.max(0, layer)});
  const isSeries = new Set(first.layers.map(({date}) => date)).size > 1;
  layer ??= first.composite && !isSeries ? composite : 0;
  const describeChannel = async index => ({
    layer: index,
    stretches: (index === Math.max(0, layer) ? first : await sendRequest('describe', {
                 expression,
                 layer: index
               })).stretches
  });
  const layers = layer === composite ? first.composite.layers : [layer];
  return {...first, layer, channels: await Promise.all(layers.map(describeChannel))};
}

async function showExpression(expression, layer = null) {
  const requestTurn = ++turn;
  document.body.dataset.state = 'busy';
  const answer = await describeLayer(expression, layer).catch(error => {
    if (requestTurn === turn) document.body.dataset.state = 'failed';
    throw error;
  });
  if (requestTurn !== turn) return;
  const isNewExpression = expression !== shown.expression;
  [description, channels, shown] = [answer, answer.channels, {expression, layer: answer.layer}];
  $('error').hidden = true;
  if (isNewExpression && clickedPoint) clearCell();
  openMap(description.frame);
  updateControls(isNewExpression);
  tiles?.remove();
  updateColours();
  tiles = new Tiles({
    expression,
    channels,
    bounds: L.latLngBounds(description.frame.bounds.map(toPosition)),
    maxZoom: 30,
    zIndex: 2,
    noWrap: !description.frame.mercator
  });
  tiles.on('tileunload tileabort', event => event.tile.request.abort());
  tiles.on(
      'loading load',
      event => document.body.dataset.state = event.type === 'load' ? 'ready' : 'busy');
  tiles.addTo(map);
  if (!tiles.isLoading()) document.body.dataset.state = 'ready';
  showScale();
  await Promise.all(
      [clickedPoint && showCell(clickedPoint), vertices.length > 2 && !drawing && showArea()]);
}

/** Removes the shown value and time series of the clicked cell. */
function clearCell() {
  $('place').textContent = 'Cell';
  $('value').className = 'hint';
  $('value').textContent = 'Click the map for a cell\'s value.';
  $('curve').replaceChildren();
}

/** Shows the value and the time series of the cell at the map point `place`. */
async function showCell(place) {
  if (!description) return;
  clickedPoint = place;
  cellMarker?.remove();
  cellMarker = L.circleMarker(
                    toPosition(place),
                    {radius: 5, color: '#00e5ff', weight: 2, fill: false, interactive: false})
                   .addTo(map);
  const {layers, unit} = description;
  const {expression} = shown;
  const {row, column, values} = await sendRequest('cell', {expression, place});
  if (clickedPoint !== place || shown.expression !== expression) return;
  const formatValue = ({layer}) =>
      `${formatNumber(values[layer])} ${values[layer] === null ? '' : unit}`.trim();
  $('place').textContent = values.length ? `Row ${row}, column ${column}` : 'Cell';
  $('value').className = '';
  $('value').textContent =
      values.length ? channels.map(formatValue).join(', ') : 'Outside the raster';
  const times = layers.map(({date}) => Date.parse(date.length > 10 ? `${date}Z` : date));
  const dated = !times.some(Number.isNaN) && new Set(times).size > 1;
  const marks = values.map((y, i) => ({x: dated ? times[i] : i, y, label: getLayerLabel(i)}));
  $('curve').replaceChildren(
      ...marks.length > 1 ? [createCurve(marks.sort((a, b) => a.x - b.x))] : []);
}

function showPort({name, levels, curve: water}) {
  clickedPoint = null;
  $('place').textContent = name;
  $('value').className = '';
  // The last column holds notes, which are too long for the table.
  const notes = [...new Set(levels?.rows.map(row => row.at(-1)))].filter(Boolean).map(
      note => createElement('p', note));
  const short = row => row.slice(0, 5);
  $('value').replaceChildren(
      levels ? createTable(short(levels.columns), levels.rows.map(short)) :
               'This port has no levels.',
      ...notes);
  const marks = water?.rows.map(([time, level]) => ({
                                  x: Date.parse(time),
                                  y: level ? Number(level) : null,
                                  label: time.slice(0, 16).replace('T', ' ')
                                }));
  $('curve').replaceChildren(
      ...marks ? [createElement('p', 'Water level in metres; times in UTC'), createCurve(marks)] :
                 []);
}

function addVertex(place) {
  if (String(place) !== String(vertices.at(-1))) vertices.push(place);
  outline.clearLayers();
  L.polygon(
       vertices.map(toPosition),
       {color: '#00e5ff', weight: 2, fillOpacity: 0.08, interactive: false})
      .addTo(outline);
  L.circleMarker(toPosition(vertices[0]), {radius: 3, color: '#00e5ff', interactive: false})
      .addTo(outline);
}

/** Removes the drawn polygon, with its statistics and matches. */
function clearArea() {
  vertices = [];
  drawing = false;
  outline.clearLayers();
  $('statistics').replaceChildren();
  $('matches').replaceChildren();
  $('clear').hidden = true;
  $('draw').textContent = 'Draw a polygon';
  $('run').textContent = 'Run for the whole raster';
}

function toggleDrawing() {
  if (drawing && vertices.length > 2) {
    drawing = false;
    $('draw').textContent = 'Draw another';
    $('run').textContent = 'Run for the polygon';
    return reportErrors(showArea);
  }
  const starts = !drawing;
  clearArea();
  drawing = starts;
  if (!starts) return;
  $('clear').hidden = false;
  $('draw').textContent = 'Finish';
  $('statistics').textContent = 'Click each vertex, and double-click the last one.';
}

/** Shows the statistics and the catalogue matches of the drawn polygon. */
async function showArea() {
  const fields = {...shown, polygon: vertices};
  const requestTurn = turn;
  const current = () => fields.polygon === vertices && requestTurn === turn;
  $('statistics').textContent = description ? 'Measuring…' : '';
  const statistics = description &&
      Promise.all(channels.map(({layer}) => sendRequest('statistics', {...fields, layer})))
          .then(
              replies => {
                const formatCell = (name, value) =>
                    formatNumber(name === 'area' ? Math.round(value) : value);
                const rows =
                    Object.keys(replies[0])
                        .map(
                            name =>
                                [name === 'area' ? 'area (m²)' : name,
                                 ...replies.map(values => formatCell(name, values[name]))]);
                const labels = channels.map(({layer}) => getLayerLabel(layer));
                const columns = replies.length > 1 ? ['', ...labels] : [];
                if (current()) $('statistics').replaceChildren(createTable(columns, rows));
              },
              error => {
                if (current()) $('statistics').textContent = error.message;
              });
  if (start.catalogues && map.frame.on_earth) {
    const {count, columns, rows, places} = await sendRequest('matches', fields);
    if (!current()) return;
    const heading =
        `${count} in the catalogue${count > rows.length ? `; the first ${rows.length}` : ''}`;
    $('matches').replaceChildren(createElement('h2', heading), createTable(columns, rows));
    const middle = toPosition(vertices[0]).lng;
    outline.eachLayer(layer => layer.options.className === 'match' && outline.removeLayer(layer));
    for (const [longitude, latitude] of map.frame.mercator ? places : []) {
      L.circleMarker([latitude, longitude + 360 * Math.round((middle - longitude) / 360)], {
         radius: 3,
         color: '#1c2228',
         weight: 1,
         fillColor: '#fff',
         fillOpacity: 1,
         interactive: false,
         className: 'match'
       }).addTo(outline);
    }
  }
  await statistics;
}

/** Starts a download job, and polls its progress until it ends. */
async function runJob() {
  const area = vertices.length > 2 && !drawing ? {polygon: vertices} : {};
  ({job} = await sendRequest('run', {expression: shown.expression, ...area}));
  for (let state = 'running'; state === 'running';) {
    const status = await sendRequest('status', {job});
    state = status.state;
    $('run').hidden = state === 'running';
    $('cancel').hidden = $('progress').hidden = state !== 'running';
    $('download').hidden = state !== 'done';
    $('progress').value = status.share;
    $('state').textContent =
        [state === 'running' ? status.stage : state, ...status.messages].join('; ');
    $('download').href = `result-${job}.tif`;
    await new Promise(resolve => setTimeout(resolve, 150));
  }
}

const start = await sendRequest('start');
$('names').textContent =
    start.names.length ? `Inputs: ${start.names.join(', ')}` : 'There is no raster.';
$('expression').value = start.expression;
$('bar').onsubmit = event => {
  event.preventDefault();
  reportErrors(() => showExpression($('expression').value));
};
$('layer').onchange = () => {
  const layer = Number($('layer').value);
  // Keeping the colour range makes single layers comparable.
  $('stretch').value = layer === composite || shown.layer === composite ? 'middle' : 'own';
  reportErrors(() => showExpression(shown.expression, layer));
};
$('ramp').onchange = $('stretch').onchange = updateColours;
$('low').oninput = $('high').oninput = () => {
  $('stretch').value = 'own';
  updateColours();
};
$('draw').onclick = () => map && toggleDrawing();
$('clear').onclick = clearArea;
$('run').onclick = () => reportErrors(runJob);
$('cancel').onclick = () => reportErrors(() => sendRequest('cancel', {job}));

if (start.expression) {
  reportErrors(() => showExpression(start.expression));
} else {
  openMap(world);
  if (start.ports.length)
    map.fitBounds(
        start.ports.map(({place}) => [place[1], place[0]]), {padding: [80, 80], maxZoom: 13});
  document.body.dataset.state = 'ready';
}
