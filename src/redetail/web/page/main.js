import "./gestures.js";
import { drawList } from "./list.js";
import { drawNotice } from "./notice.js";
import { drawResults } from "./results.js";
import { drawSettings } from "./settings.js";
import { keepInStep, subscribe, update } from "./store.js";
import { drawViewer } from "./viewer.js";

[drawNotice, drawList, drawSettings, drawResults, drawViewer].forEach(subscribe);
update({});
keepInStep();
