<!-- Lanes count from the right. Where there are four, lane 0 is the shoulder. 27.78 m/s is 100 km/h. -->
<edges>
    <edge id="entry" from="start" to="shoulder_start" numLanes="3" speed="27.78"/>
    <edge id="approach" from="shoulder_start" to="site_start" numLanes="4" speed="27.78"/>
    <edge id="site" from="site_start" to="site_end" numLanes="4" speed="27.78"/>
    <edge id="exit" from="site_end" to="end" numLanes="4" speed="27.78"/>
</edges>
