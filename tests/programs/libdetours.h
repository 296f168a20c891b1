/* Steps of a correct program that look like a deadlock for a while, since what ends them is hard to see. */

struct detour {
    /* Three world ranks, all different. */
    int first, second, third;
    int tag, seed, seconds;
    /* A random number, which picks among the forms of one kind. */
    int form;
};

/* All ranks call it. Returns 0, and does nothing, if there is no such kind. */
int take_detour(const char *kind, struct detour detour);
